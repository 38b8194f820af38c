"""Postgres URLs, read as libpq reads them, and turned into asyncpg's arguments."""

import configparser
import getpass
import os
import random
import re
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, unquote_plus, urlencode

import asyncpg

from pipeline.errors import UsageError

_URL = re.compile(r"\w+://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?([^/?]*)/?(?P<dbname>[^?]*)\??(.*)", re.S)
_ADDRESS = re.compile(r"(?:\[(.+)\]|([^:]*))(?::(.*))?")
_CONNECT_SECONDS = 5

_VARIABLES = {
    **{name: f"PG{name.upper()}" for name in ("host", "hostaddr", "port", "user", "password", "passfile")},
    **{name: f"PG{name.upper()}" for name in ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslnegotiation")},
    "dbname": "PGDATABASE",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    # These ask for security, so one that cannot be honoured must not pass unnoticed.
    **{name: f"PG{name.upper()}" for name in ("gssencmode", "requirepeer", "sslcertmode", "sslcrldir")},
    "channel_binding": "PGCHANNELBINDING",
    "require_auth": "PGREQUIREAUTH",
}
# The values with which Fanline can honour these options. asyncpg has no channel binding, GSS encryption or OAuth.
_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "sslnegotiation": ("postgres", "direct"),
    "target_session_attrs": ("any", "read-write", "read-only", "primary", "standby", "prefer-standby"),
    "load_balance_hosts": ("disable", "random"),
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "no", "off"),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir", "sslkeylogfile"), ()),
    **dict.fromkeys(("scram_client_key", "scram_server_key", "oauth_client_secret"), ()),
}
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
_NUMBERS = {"connect_timeout", "keepalives", *_TCP_OPTIONS}
# asyncpg would send these to the server as settings. It always speaks UTF-8, and hands over decoded text.
_NOT_FOR_ASYNCPG = {
    *(_CHOICES.keys() - {"sslmode", "sslnegotiation", "target_session_attrs"}),
    *_NUMBERS,
    *("host", "hostaddr", "port", "password", "service"),
    *("client_encoding", "fallback_application_name", "max_protocol_version", "sslcompression"),
}


class Address(NamedTuple):
    """One server. `host` is what to connect to (a name, an IP address or a socket's folder), and `name` its name."""

    host: str
    port: int
    name: str


class Target(NamedTuple):
    """Where and how to connect. `options` has libpq's names, and always holds `user` and `dbname`."""

    addresses: list[Address]
    options: dict[str, str]

    def password(self) -> str:
        """Return the password that was given, or else the one that the password file has now."""
        return self.options.get("password") or _from_password_file(self)


def parse_url(url: str) -> Target:
    """Resolve a URL. What it leaves out comes from its service's file, then PG* variables, then the defaults."""
    options = _options_in(url)
    variables = {name: os.environ[variable] for name, variable in _VARIABLES.items() if os.environ.get(variable)}
    options = variables | _service_options(options.get("service") or os.environ.get("PGSERVICE")) | options
    options["user"] = options.get("user") or getpass.getuser()
    options.setdefault("dbname", options["user"])
    if options.get("sslrootcert") == "system" and options.setdefault("sslmode", "verify-full") != "verify-full":
        raise _bad_option("sslrootcert=system", "it needs sslmode=verify-full")
    for name in options.keys() & _NUMBERS:
        if not re.fullmatch(r"-?[0-9]{1,9}", options[name].strip()):
            raise _bad_option(name, "it takes a whole number")
    return Target(_addresses(options), options)


def connect_arguments(url: str) -> dict[str, Any]:
    """Return the keyword arguments with which asyncpg connects to this URL. Unknown options are server settings."""
    target = parse_url(url)
    _check_honoured(target)
    addresses, options = target
    query = {name: value for name, value in options.items() if name not in _NOT_FOR_ASYNCPG}
    application = query.pop("application_name", None) or options.get("fallback_application_name", "fanline")
    if query.get("sslrootcert") == "system":
        query["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    if query.get("sslmode") not in ("disable", "allow", "prefer", None):
        for name in query.keys() & {"sslrootcert", "sslcert", "sslkey", "sslcrl"}:
            if not os.access(query[name], os.R_OK):
                raise _bad_option(name, f"the file {query[name]:.200} cannot be read")
    if options.get("load_balance_hosts") == "random":
        addresses = random.sample(addresses, len(addresses))
    seconds = int(options.get("connect_timeout", _CONNECT_SECONDS))
    return {
        "dsn": f"postgresql://?{urlencode(query, quote_via=quote)}",
        "host": [address.host for address in addresses] if addresses[0].host else None,
        "port": [address.port for address in addresses],
        "password": target.password,
        "server_settings": {"application_name": application},
        "timeout": seconds if seconds > 0 else None,
        "connection_class": _connection_class(options),
    }


def _options_in(url: str) -> dict[str, str]:
    if not (parts := _URL.fullmatch(url)):
        raise UsageError("the Postgres URL does not start with postgresql://.", "postgres")
    found = [_ADDRESS.fullmatch(address) for address in parts[3].split(",")]
    options = {name: unquote(value or "") for name, value in parts.groupdict().items()}
    options["host"] = ",".join(unquote(each[1] or each[2]) for each in found if each)
    ports = [each[3] or "" for each in found if each]
    options["port"] = ",".join(ports) if any(ports) else ""
    for pair in filter(None, parts[5].split("&")):
        name, has_value, value = pair.partition("=")
        if not has_value:  # it is not quoted, since it may be the rest of a password
            raise UsageError("an option in the Postgres URL has no `=`. Write NAME=VALUE, URL-encoded.", "postgres")
        name = "dbname" if name == "database" else unquote(name)
        options[name] = unquote(value) if name in _VARIABLES else unquote_plus(value)
    if options.get("ssl") == "true":
        options["requiressl"] = options.pop("ssl")
    if options.pop("requiressl", "0") != "0":
        options.setdefault("sslmode", "require")
    return {name: value for name, value in options.items() if value}


def _service_options(service: str | None) -> dict[str, str]:
    if not service:
        return {}
    services = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error, UnicodeError):
        services.read(os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf"))  # noqa: PTH111
    if service not in services:
        raise _bad_option(f"service={service}", "PGSERVICEFILE or ~/.pg_service.conf does not define it")
    return dict(services[service])


def _addresses(options: dict[str, str]) -> list[Address]:
    names, numbers, ports = (options.get(name, "").split(",") for name in ("host", "hostaddr", "port"))
    count = max(len(names), len(numbers))
    names, numbers, ports = (each * count if len(each) == 1 else each for each in (names, numbers, ports))
    if not len(names) == len(numbers) == len(ports):
        raise _bad_option("host", "it must list as many as hostaddr and port do")
    addresses = []
    for name, number, port in zip(names, numbers, ports, strict=True):
        if with_port := re.fullmatch(r"(?:\[(.+)\]|([^:/]+))(?::(\d+))?", name):  # as in ?host=db:6432
            name, port = with_port[1] or with_port[2], with_port[3] or port
        if not (re.fullmatch(r"[0-9]{0,5}", port) and 0 < int(port or 5432) < 2**16):
            raise _bad_option("port", "it takes a number from 1 to 65535")
        addresses.append(Address(number or name, int(port or 5432), name or number))
    return addresses


def _from_password_file(target: Target) -> str:
    """Return the password on the first line that matches. As in libpq, a file that others may read is ignored."""
    options, lines = target.options, []
    with suppress(OSError, RuntimeError):
        path = Path(options.get("passfile") or Path.home() / ".pgpass")
        if not path.stat().st_mode & 0o077:
            lines = path.read_text(errors="replace").splitlines()
    rows = [[re.sub(r"\\(.)", r"\1", field) for field in re.findall(r"((?:\\.|[^:])*):", f"{line}:")] for line in lines]
    for _, port, name in target.addresses:
        host = "localhost" if name[:1] in ("", "/") else name
        wanted = (host, str(port), options["dbname"], options["user"])
        for row in rows:
            if len(row) > len(wanted) and all(field in ("*", own) for field, own in zip(row, wanted, strict=False)):
                return row[len(wanted)]
    return ""


def _check_honoured(target: Target) -> None:
    options = target.options
    for name, choices in _CHOICES.items():
        if name in options and options[name] not in choices:
            if not choices:
                raise _bad_option(name, "Fanline's driver does not support it. Remove it")
            raise _bad_option(f"{name}={options[name]:.40}", f"Fanline supports only {', '.join(choices)}")
    if options.get("sslmode") == "verify-full" and any(each.host != each.name for each in target.addresses):
        raise _bad_option("hostaddr", "with sslmode=verify-full, Fanline must connect by the host's name. Remove it")
    if options.get("sslnegotiation") == "direct" and options.get("sslmode", "prefer") in _CHOICES["sslmode"][:3]:
        raise _bad_option("sslnegotiation=direct", "it needs sslmode=require or stricter")


def _connection_class(options: dict[str, str]) -> type[Any]:
    """Return a class of connection that sets the keepalive options on its socket, which asyncpg itself never does."""
    wanted = [
        (socket.IPPROTO_TCP, getattr(socket, constant), int(options[name]))
        for name, constant in _TCP_OPTIONS.items()
        if int(options.get(name, 0)) > 0 and hasattr(socket, constant)
    ]
    wanted.append((socket.SOL_SOCKET, socket.SO_KEEPALIVE, int(options.get("keepalives", 1)) != 0))

    class Connection(asyncpg.Connection):
        def __init__(self, protocol: Any, transport: Any, *args: Any) -> None:
            super().__init__(protocol, transport, *args)
            for option in wanted:
                with suppress(OSError):  # a Unix socket has no TCP options
                    transport.get_extra_info("socket").setsockopt(*option)

    return Connection


def _bad_option(option: str, reason: str) -> UsageError:
    return UsageError(f"cannot use `{option}` in the Postgres URL: {reason}.", "postgres")
