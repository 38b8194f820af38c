"""The results of doctor's checks."""

import re
from collections.abc import Iterable
from typing import Literal

import msgspec

INIT = "fanline init"

_SQL = re.compile(r"(ALTER|CREATE|DROP|GRANT|REVOKE|SELECT) ")


class Finding(msgspec.Struct, frozen=True):
    """The result of one check.

    A problem makes feeds wrong, late or costly, or endangers the database, and a warning is a trade-off that the
    operator should know of.
    """

    check: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    fixes: list[str] = []


class Diagnosis(msgspec.Struct, frozen=True):
    """The report of `fanline doctor`."""

    checks: list[Finding]

    @property
    def healthy(self) -> bool:
        return all(each.level != "problem" for each in self.checks)

    def fixes(self, level: str) -> list[str]:
        """Return the fixes of one level in the order in which to apply them: SQL first, and Fanline's commands last."""
        fixes = dict.fromkeys(fix for each in self.checks if each.level == level for fix in each.fixes)
        return sorted(
            fixes, key=lambda fix: (not _SQL.match(fix), fix.startswith("fanline "), not fix.startswith(INIT))
        )


def ok(check: str, detail: str) -> Finding:
    return Finding(check, "ok", detail)


def warning(check: str, detail: str, *fixes: str) -> Finding:
    return Finding(check, "warning", detail, _terminated(fixes))


def problem(check: str, detail: str, *fixes: str) -> Finding:
    return Finding(check, "problem", detail, _terminated(fixes))


def or_ok(found: Iterable[Finding], check: str, detail: str) -> list[Finding]:
    """Return the findings, or one `ok` finding if there are none."""
    return list(found) or [ok(check, detail)]


def _terminated(fixes: Iterable[str]) -> list[str]:
    """End each SQL statement with a semicolon, so that several can be pasted at once."""
    return [f"{fix.removesuffix(';')};" if _SQL.match(fix) else fix for fix in fixes]
