"""What a check finds."""

from collections.abc import Iterable
from typing import Literal

import msgspec

INIT = "fanline init"


class Finding(msgspec.Struct, frozen=True):
    """A problem makes feeds wrong, late or costly, or endangers the database. A warning is a trade to know of."""

    check: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    fixes: list[str] = []


class Diagnosis(msgspec.Struct, frozen=True):
    checks: list[Finding]

    @property
    def healthy(self) -> bool:
        return all(each.level != "problem" for each in self.checks)


def ok(check: str, detail: str) -> Finding:
    return Finding(check, "ok", detail)


def warning(check: str, detail: str, *fixes: str) -> Finding:
    return Finding(check, "warning", detail, list(fixes))


def problem(check: str, detail: str, *fixes: str) -> Finding:
    return Finding(check, "problem", detail, list(fixes))


def or_else(found: Iterable[Finding], check: str, detail: str) -> list[Finding]:
    """The faults that were found, or else one line to say that all is well."""
    return list(found) or [ok(check, detail)]
