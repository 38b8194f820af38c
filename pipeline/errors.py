"""Errors whose message is meant for a person: what failed, where, and what to run next."""


class FanlineError(Exception):
    """A check or an operation failed. The command line exits 1."""


class UsageError(FanlineError):
    """Wrong usage or settings. The command line exits 2."""
