"""Entries, which are what cached lists and cursors hold.

An entry is a post's position in a feed: its time and id, or its id alone, as bytes that sort newest first.
"""

from collections.abc import Iterable

from pipeline.domain.ids import INTEGERS, Id, IdCodec

START = b""  # before every entry
END = b"\xff" * 25  # after every entry

# Times are Postgres's own: microseconds from 2000, with the ends of int64 as the infinities.
INFINITY = INTEGERS.max_number
_FINITE = range(-211_813_488_000_000_000, 9_223_371_331_200_000_000)

_number = int.from_bytes  # bound once, since a page converts dozens of entries


def is_time(micros: int) -> bool:
    return micros in _FINITE or micros in (INTEGERS.min_number, INFINITY)


class EntryCodec:
    """Converts between entries and posts' times and ids. Without `timed`, the feed is ordered by id alone."""

    def __init__(self, ids: IdCodec, *, timed: bool) -> None:
        self.ids = ids
        self.timed = timed
        self.width = ids.width + (8 if timed else 0)
        self._mask = ids.max_number | (INFINITY << 8 * ids.width if timed else 0)

    def encode(self, micros: int, post: Id) -> bytes:
        return (INTEGERS.descending(micros) if self.timed else b"") + self.ids.descending(post)

    def from_key(self, key: bytes) -> bytes:
        """Return the entry for a sort key in Postgres's binary form."""
        return (_number(key) ^ self._mask).to_bytes(self.width)

    def post_id(self, entry: bytes) -> Id:
        return self.ids.from_descending(entry[-self.ids.width :])

    def time(self, entry: bytes) -> int | None:
        return INFINITY - _number(entry[:8]) if self.timed else None

    def post_ids(self, entries: Iterable[bytes]) -> list[Id]:
        build, top, start = self.ids.from_number, self.ids.max_number, -self.ids.width
        return [build(top - _number(entry[start:])) for entry in entries]

    def sort_values(self, position: bytes) -> tuple[Id, ...]:
        """Return the values of the sort columns at an entry. For START, they are above every row."""
        entry = position or bytes(self.width)
        time, post = self.time(entry), self.post_id(entry)
        return (post,) if time is None else (time, post)

    def is_entry(self, data: bytes) -> bool:
        return len(data) == self.width and is_time(self.time(data) or 0)
