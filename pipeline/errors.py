"""Errors whose message is meant for a person: what failed, where, and what to run next."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class FanlineError(Exception):
    """A check or an operation failed. The command line exits 1."""


class UsageError(FanlineError):
    """Wrong usage or settings. The command line exits 2."""


class BadInput(UsageError, ValueError):
    """A caller's id, limit or cursor is not valid. HTTP answers 400."""


class Unavailable(FanlineError):
    """A service is down or refusing. Workers wait it out, and HTTP answers 503."""


class Overloaded(Unavailable):
    """The reader's database budget is spent. HTTP answers 503."""


class BadData(FanlineError):
    """Postgres cannot evaluate a statement on these values, and will not on a second try."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except FanlineError as error:
        sys.stderr.write(f"fanline: {error}\n")
        sys.exit(2 if isinstance(error, UsageError) else 1)
