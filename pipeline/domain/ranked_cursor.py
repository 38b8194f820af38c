"""A ranked cursor carries the rest of its pool, in order. So scores may change, and no server keeps state.

The bytes are a format version, then deflated (which adds a checksum): flags, the number of posts, their ids,
and the span that is left below the pool. The second version holds the span of a refresh.
"""

from typing import NamedTuple

from pipeline.domain import cursor as cursors
from pipeline.domain.cursor import Span
from pipeline.domain.entries import END, START, EntryCodec
from pipeline.domain.ids import Id
from pipeline.errors import BadInput

MAX_ID_BYTES = 3200  # keeps a request line well inside the 8 kB that proxies allow
MAX_REFRESH_ID_BYTES = 2400  # leaves room for the rest of a refresh within `cursor.MAX_LENGTH`
LONGEST = 4400

_PLAIN, _REFRESH = b"\x81", b"\x82"
_HEAD = 3


class Place(NamedTuple):
    """`queue` is still to be shown, best first. `rest` is the feed below its pool, or None if that is all."""

    queue: list[Id]
    rest: Span | None
    stale: bool = False


def encode(place: Place, entries: EntryCodec) -> str:
    body = bytes([place.stale]) + len(place.queue).to_bytes(2) + b"".join(map(entries.ids.descending, place.queue))
    if place.rest and not place.rest.is_plain:
        return cursors.shortened(place.rest, lambda rest: cursors.deflate(_REFRESH, body + rest))
    if place.rest:
        body += place.rest.after + (b"" if place.rest.until == END else place.rest.until)
    return cursors.deflate(_PLAIN, body)


def decode(cursor: str, entries: EntryCodec) -> Place:
    max_bytes, width = _HEAD + MAX_ID_BYTES + cursors.MAX_SPAN_BYTES, entries.ids.width
    plain = cursors.inflate(_PLAIN, cursor, max_bytes)
    body = plain or cursors.inflate(_REFRESH, cursor, max_bytes)
    end = _HEAD + int.from_bytes(body[1:_HEAD]) * width
    if plain:
        after, until = body[end : end + entries.width], body[end + entries.width :]
        is_valid = all(entries.is_entry(position) for position in (after, until) if position)
        rest = Span(after, until or END) if after != START else None
    else:
        rest = cursors.unpack(body[end:], entries)
        is_valid = rest is not None and rest.after != START
    if not is_valid or end > min(len(body), _HEAD + MAX_ID_BYTES):
        raise BadInput("the cursor is not one that a ranked page issued: pass it back unchanged, with the same order")
    queue = [entries.ids.from_descending(body[start : start + width]) for start in range(_HEAD, end, width)]
    return Place(list(dict.fromkeys(queue)), rest, stale=bool(body[0]))
