"""A stack in a temporary folder, and the file that lets another terminal reach it."""

import shlex
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from pipeline.dev.stack import Stack


@contextmanager
def throwaway_stack() -> Iterator[Stack]:
    """Not yet started. Only Postgres is stopped gently, since a killed one leaves shared memory behind."""
    with tempfile.TemporaryDirectory(prefix="fanline-demo-") as folder:
        stack = Stack(Path(folder))
        try:
            yield stack
        finally:
            for service in stack.pids().keys() - {"postgres"}:
                stack.kill(service)
            stack.down()


def write_shell_file(folder: Path, variables: Mapping[str, str]) -> Path:
    """It keeps the password out of the printed commands, and replaces the shell's own Fanline settings."""
    url = urlsplit(variables["FANLINE_POSTGRES_URL"])
    psql = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    exported = {**variables, **{f"PG{name}": value for name, value in psql.items()}, "PGDATABASE": url.path[1:]}
    lines = [
        r"unset PGSERVICE PGHOSTADDR PGSSLMODE $(env | sed -n 's/^\(FANLINE_[A-Z0-9_]*\)=.*/\1/p')",
        *(f"export {name}={shlex.quote(str(value))}" for name, value in exported.items()),
        f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"',
    ]
    path = folder / "env"
    path.touch(mode=0o600)
    path.write_text("\n".join(lines) + "\n")
    return path
