"""Translating Postgres's errors into Fanline's, by the reaction that each calls for."""

from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg

from pipeline.errors import BadData, FanlineError, InternalError, Refused, Unavailable, UsageError

# SQLSTATE prefixes. Connection faults, conflicts, shortages, locks, timeouts and shutdowns clear up by themselves.
TRANSIENT = ("08", "25P03", "25P04", "40", "53", "55P03", "55006", "57", "58", "72", "XX001", "XX002")
# A password, a database, a grant, row-level security or a read-only server is for an operator to fix.
FORBIDDEN = ("28", "3D", "42501", "25006")
# A table, a column, a function or a type is not what the statement was written for, as during a migration.
_MISMATCHED = ("3F", "42P01", "42702", "42703", "42704", "42725", "42804", "42809", "42846", "42883", "55000")
_OWN_FAULT = ("26", "34", "42")


class StatementError(FanlineError):
    """Marks an error that is about what a statement says or reads, and not about the server or the role."""


class SchemaMismatch(Refused, StatementError):
    """A statement does not fit the tables. Either they have been altered, or the statement is wrong."""


class _BadRow(BadData, StatementError):
    pass


class _BadStatement(InternalError, StatementError):
    pass


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise each error of asyncpg or of the network as the FanlineError that says how to react to it."""
    try:
        yield
    except FanlineError:
        raise
    except asyncpg.ClientConfigurationError:
        raise UsageError("the Postgres URL has a host, port or option that is not valid.", "postgres") from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError) as error:
        raise _translate(error) from error


@contextmanager
def translate_connection_errors() -> Iterator[None]:
    """Translate the errors of connecting. No statement runs then, so one about a name or a value is about the URL."""
    try:
        with translate_errors():
            yield
    except StatementError as error:
        message = f"Postgres: {str(error.__cause__).rstrip('.')}"
        if sqlstate(error).startswith(("22", "42")):
            raise UsageError(f"{message}. Check the options in the Postgres URL.", "postgres") from error.__cause__
        raise Refused(message, "postgres") from error.__cause__  # poolers report their own refusals as XX000


def sqlstate(error: FanlineError) -> str:
    """Return the SQLSTATE of the Postgres error behind this one, or an empty string."""
    return str(getattr(error.__cause__, "sqlstate", None) or "")


def _translate(error: Exception) -> FanlineError:
    code, message = getattr(error, "sqlstate", None), f"Postgres: {str(error) or type(error).__name__}"
    if code is None and "the server expects" in message:  # asyncpg has no class for a wrong number of arguments
        code = "42P02"
    if code is None or code.startswith(TRANSIENT):
        return Unavailable(message, "postgres")
    if code.startswith(FORBIDDEN):
        advice = ". Feeds would be wrong, so give Fanline's role BYPASSRLS" if "row-level security" in message else ""
        return Refused(message + advice, "postgres")
    if code.startswith(_MISMATCHED) or isinstance(error, asyncpg.InvalidCachedStatementError):
        return SchemaMismatch(message, "postgres")
    if code.startswith(_OWN_FAULT):
        return _BadStatement(f"{message}. This is a bug in Fanline", "postgres")
    return _BadRow(message, "postgres")
