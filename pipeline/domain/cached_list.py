"""A window is a cached list that knows how far back it is complete."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.domain.entries import END
from pipeline.domain.ids import Id

# A window whose token has this mark after the rules' digest holds DEPTH times the cap. common.lua knows both.
DEEP = b"deep"
DEPTH = 8


@dataclass(slots=True)
class CachedList:
    """Once `complete`, `entries` (sorted, newest first) holds every candidate that sorts before `floor`."""

    token: bytes
    complete: bool
    epoch: int
    floor: bytes
    entries: list[bytes]

    def is_thin(self, cap: int) -> bool:
        """Whether removals have left so little above the floor that a rebuild would hold far more."""
        return self.floor != END and len(self.entries) < cap // 2

    def can_deepen(self, cap: int) -> bool:
        """Whether a deep window in its place would hold far more."""
        return self.floor != END and len(self.entries) < DEPTH * cap // 2


class Fill(NamedTuple):
    """What a query found for a window. It must be gone by `expires_ms`, when a later post falls due."""

    entries: list[bytes]
    floor: bytes
    expires_ms: int | None


class Built(NamedTuple):
    """A window's contents, with the epoch that the same statement saw."""

    fill: Fill
    epoch: int
    pulled: Sequence[Id] = ()


def cap_of(token: bytes, cap: int) -> int:
    """Return the most members that the window with this token holds."""
    return cap * DEPTH if token.startswith(DEEP, 4) else cap


def fill_size(cap: int) -> int:
    """Entries that a query puts into a window: with its marker, as many as a trim leaves."""
    return cap - cap // 8 - 1


def fill_from(entries: list[bytes], size: int, expires_ms: int | None) -> Fill:
    """`entries` is the answer to a query for `size + 1`. One too many means that it was cut short."""
    return Fill(entries[:size], entries[size] if len(entries) > size else END, expires_ms)


def merge(windows: Sequence[CachedList], after: bytes, until: bytes, count: int) -> tuple[list[bytes], bool]:
    """The first `count` entries between two positions, down to the highest floor.

    The flag says that nothing else lies between them.
    """
    floor = min([window.floor for window in windows])
    bound = min(floor, until)
    if len(windows) == 1:
        entries = windows[0].entries
        start = bisect_right(entries, after)
        merged = entries[start : min(start + count + 1, bisect_left(entries, bound))]
    else:
        merged = _first_of_many([window.entries for window in windows], after, bound, count + 1)
    return merged[:count], len(merged) <= count and floor >= until


def _first_of_many(lists: list[list[bytes]], after: bytes, bound: bytes, count: int) -> list[bytes]:
    """Any `count` entries bound the answer, so most lists are settled by their first entry alone."""
    if after:
        lists = [each[(start := bisect_right(each, after)) : start + count] for each in lists]
    sample = sorted({*lists[0][:count], *[each[0] for each in lists if each]})
    if len(sample) > count:
        bound = min(bound, sample[count])
    found: set[bytes] = set()
    for each in [each for each in lists if each and each[0] < bound]:
        found.update(each[: min(count, bisect_left(each, bound))])
    return sorted(found)[:count]
