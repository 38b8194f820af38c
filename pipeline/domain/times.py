"""Parsing and formatting times for operators. In the code they are Unix milliseconds."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pipeline.errors import BadInput

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)([wdhms])")
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LATEST = 253_402_300_799_999  # the end of the year 9999


def now_ms() -> int:
    """Return the present Unix time in milliseconds."""
    return int(time.time() * 1000)


def parse_time(text: str, now_ms: int, what: str) -> int:
    """Parse an RFC 3339 time, or an age such as `90s`, `2h` or `1h30m`."""
    if re.fullmatch(f"(?:{_PART.pattern}){{1,5}}", text):
        return now_ms - round(sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(text)) * 1000)
    with suppress(ValueError, TypeError):  # the latter for a time without a zone, which could mean any
        return (datetime.fromisoformat(text.upper()) - _UNIX_EPOCH) // _MILLISECOND
    raise BadInput(
        f"{what} takes a time with its zone, such as 2027-01-31T09:00:00Z, or an age such as 2h, not {text[:60]!r}"
    )


def format_time(at_ms: int) -> str:
    moment = _UNIX_EPOCH + max(0, min(at_ms, _LATEST)) * _MILLISECOND
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds >= 2 * _UNITS[unit]), "s")
    return f"{seconds / _UNITS[unit]:.1f} {'min' if unit == 'm' else unit}"
