"""A ranked cursor carries the rest of its pool, in order. So scores may change, and no server keeps state.

The bytes are a format version, then deflated (which adds a checksum): flags, the number of posts, their ids,
and the span that is left below the pool.
"""

import base64
import zlib
from typing import NamedTuple

from pipeline.errors import BadInput
from pipeline.rules.cursor import Span
from pipeline.rules.entries import END, START, EntryCodec
from pipeline.rules.ids import Id

MOST_ID_BYTES = 3200  # keeps a request line well inside the 8 kB that proxies allow
LONGEST = 4400

_VERSION = b"\x81"
_HEAD = 3


class Place(NamedTuple):
    """`queue` is still to be shown, best first. `rest` is the feed below its pool, or None if that is all."""

    queue: list[Id]
    rest: Span | None
    stale: bool = False


def encode(place: Place, entries: EntryCodec) -> str:
    body = bytes([place.stale]) + len(place.queue).to_bytes(2) + b"".join(map(entries.ids.descending, place.queue))
    if place.rest:
        body += place.rest.after + (b"" if place.rest.until == END else place.rest.until)
    return base64.urlsafe_b64encode(_VERSION + zlib.compress(body)).rstrip(b"=").decode()


def decode(cursor: str, entries: EntryCodec) -> Place:
    body, width = _body(cursor), entries.ids.width
    end = _HEAD + int.from_bytes(body[1:_HEAD]) * width
    after, until = body[end : end + entries.width], body[end + entries.width :]
    if len(body) < end or not all(entries.is_entry(position) for position in (after, until) if position):
        raise BadInput("the cursor is not one that a ranked page issued: pass it back unchanged, with the same order")
    queue = [entries.ids.from_descending(body[start : start + width]) for start in range(_HEAD, end, width)]
    rest = Span(after, until or END) if after != START else None
    return Place(list(dict.fromkeys(queue)), rest, stale=bool(body[0]))


def _body(cursor: str) -> bytes:
    """Empty unless the cursor is whole."""
    inflater = zlib.decompressobj()
    try:
        data = base64.b64decode(cursor[:LONGEST] + "=" * (-len(cursor) % 4), altchars=b"-_", validate=True)
        body = inflater.decompress(data[1:], _HEAD + MOST_ID_BYTES + 2 * len(END))
    except (ValueError, zlib.error):
        return b""
    return body if data[:1] == _VERSION and inflater.eof and not inflater.unused_data else b""
