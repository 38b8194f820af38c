"""Translating Redis's errors into Fanline's, by the reaction that each calls for."""

from collections.abc import Iterator
from contextlib import contextmanager

from redis import exceptions

from pipeline.errors import FanlineError, InternalError, Refused, Unavailable

# Errors are recognised by their code, or by their text if the code is just ERR. Both survive a Lua script.
_FORBIDDEN = (
    *("NOAUTH", "WRONGPASS", "NOPERM", "MISCONF", "DENIED"),
    *("The user executing the script", "ACL failure in script", "CERTIFICATE_VERIFY_FAILED"),
    *("unknown command 'EVAL", "unknown command 'INFO", "Cluster mode is not enabled"),
)
_TRANSIENT = (
    *("BUSY", "LOADING", "READONLY", "NOREPLICAS", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "NOSCRIPT"),
    *("Script killed by user", "non local key", "cluster is down", "max number of clients"),
)
_BAD_LOGIN = (
    exceptions.AuthenticationError,
    exceptions.AuthorizationError,
    exceptions.AuthenticationWrongNumberOfArgsError,
)


class NoRoom(Unavailable):
    """Redis refused a write for lack of memory."""


class WrongType(NoRoom):
    """One of Fanline's keys holds another type of value. A write reacts as to NoRoom, by deleting the key."""


class IsReplica(Refused):
    """The server is a replica, so it may lack what the workers have written."""


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
        raise translate(error) from error


def translate(error: Exception) -> FanlineError:
    if isinstance(error, exceptions.RedisClusterException) and isinstance(cause := error.__cause__, Exception):
        if isinstance(cause, FanlineError):  # it wraps whatever kept it from the first node
            return type(cause)(str(cause), cause.service)
        if isinstance(translated := translate(cause), Refused):
            return translated
    text, code = str(error), getattr(error, "status_code", None)
    message = f"Redis: {text.rstrip('. ') or type(error).__name__}"

    def is_among(signs: tuple[str, ...]) -> bool:
        return any(sign == code if sign.isalpha() else sign in text for sign in signs)

    if code == "OOM":
        return NoRoom(message, "redis")
    if "WRONGTYPE" in text:
        return WrongType(message, "redis")
    if isinstance(error, _BAD_LOGIN) or is_among(_FORBIDDEN):
        return Refused(f"{message}. Check the server's settings and ACL, and FANLINE_REDIS_URL.", "redis")
    if is_among(_TRANSIENT) or not isinstance(error, (exceptions.ResponseError, exceptions.DataError)):
        return Unavailable(message, "redis")
    return InternalError(f"{message}. This is a bug in Fanline", "redis")
