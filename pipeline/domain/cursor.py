"""Cursors. Each describes the part of a feed that a client has still to read, so no server keeps state.

Version 1 is the last entry examined, perhaps an entry to stop at, and a checksum. Version 2, for refreshes, is a
whole `Span`, deflated.
"""

import base64
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.domain.entries import END, START, EntryCodec
from pipeline.errors import BadInput

MAX_LENGTH = 4000  # characters
MAX_LISTED = 5000
MAX_SPAN_BYTES = (MAX_LISTED + 6) * len(END)

_PLAIN, _REFRESH = b"\x01", b"\x02"


class Span(NamedTuple):
    """The part of a feed strictly between `after` and `until`.

    A refresh also names single entries, in order, in `listed`. Down to and including `split` the span holds only
    those, and below it all but those. See `rules.refresh`.
    """

    after: bytes = START
    until: bytes = END
    split: bytes = START
    listed: Sequence[bytes] = ()
    checkpoint: bytes = START  # for feeds ordered by id: an entry that existed at the time `checkpoint_at`
    checkpoint_at: int = 0
    needs_sql: bool = False  # it holds posts that the cache may lack, and that no later refresh would bring

    @property
    def is_plain(self) -> bool:
        return self.after != START and self.split == START and not self.listed

    def below(self, position: bytes) -> "Span":
        listed = self.listed and self.listed[bisect_right(self.listed, position) :]
        return Span(position, self.until, self.split, listed, START, 0, self.needs_sql)


def encode(span: Span) -> str:
    if span.is_plain:
        body = _PLAIN + span.after + (b"" if span.until == END else span.until)
        return _text(body + zlib.crc32(body).to_bytes(4))
    return shortened(span, lambda body: deflate(_REFRESH, body))


def decode(cursor: str, entries: EntryCodec, what: str = "cursor") -> Span:
    span = unpack(body, entries) if (body := inflate(_REFRESH, cursor, MAX_SPAN_BYTES)) else _plain(cursor, entries)
    if span is None:
        raise BadInput(f"the {what} is not one that Fanline issued: pass a page's cursor back unchanged")
    return span


def span_of(cursor: str | None, newer_than: str | None, entries: EntryCodec) -> Span:
    """Return what a request asks for. A cursor that continues a refresh is enough, and works under either name."""
    span = Span() if cursor is None else decode(cursor, entries)
    if cursor is not None and span.after == START:
        raise BadInput("the cursor is a page's `newest_cursor`: pass it as `newer_than`")
    if newer_than is None:
        return span
    mark = decode(newer_than, entries, "newer_than cursor")
    if mark.is_plain and mark.until == END:  # the `newest_cursor` of 0.2.0
        mark = Span(START, mark.after)
    if cursor is None:
        return mark
    if not span.is_plain:
        return span
    return mark.below(max(span.after, mark.after))._replace(until=min(span.until, mark.until))


def shortened(span: Span, render: Callable[[bytes], str]) -> str:
    """Render a packed span in at most MAX_LENGTH characters, if leaving out its oldest listed entries can do it.

    The span only grows by that, so posts may be repeated and none is lost.
    """
    kept = min(len(span.listed), MAX_LISTED)
    while True:
        if kept < len(span.listed):
            listed = span.listed[:kept]
            if span.listed[kept] <= span.split:
                span = span._replace(split=listed[-1] if listed else span.after, needs_sql=True)
            span = span._replace(listed=listed)
        text = render(pack(span))
        if len(text) <= MAX_LENGTH or not kept:
            return text
        kept = min(kept * MAX_LENGTH // len(text), kept - 1 - kept // 50)


def pack(span: Span) -> bytes:
    """The listed entries go byte column by byte column, since neighbours differ only in a few columns."""
    after, until, split, listed, checkpoint, checkpoint_at, needs_sql = span
    lengths = bytes((needs_sql, len(after), len(until), len(split), len(checkpoint)))
    joined, width = b"".join(listed), len(listed[0]) if listed else 0
    columns = [joined[column::width] for column in range(width)]
    return b"".join([lengths, checkpoint_at.to_bytes(8, signed=True), after, until, split, checkpoint, *columns])


def unpack(body: bytes, entries: EntryCodec) -> Span | None:
    """Return None unless `body` is a packed span of this feed's entries."""
    positions, at = [], 13
    for length in body[1:5]:
        positions.append(body[at : at + length])
        at += length
    count, extra = divmod(len(body) - at, entries.width)
    if not 0 <= count <= MAX_LISTED or extra:
        return None
    if not all(each in (START, END) or entries.is_entry(each) for each in positions):
        return None
    after, until, split, checkpoint = positions
    if after == END or (after == START and split != START):
        return None
    listed = tuple(sorted({body[at + row :: count] for row in range(count)}))
    return Span(after, until, split, listed, checkpoint, int.from_bytes(body[5:13], signed=True), bool(body[0]))


def deflate(version: bytes, body: bytes) -> str:
    """Return a cursor's text. Deflating adds a checksum."""
    return _text(version + zlib.compress(body))


def inflate(version: bytes, cursor: str, max_bytes: int) -> bytes:
    """Return the body of a deflated cursor, or nothing unless it is whole and of this version."""
    inflater = zlib.decompressobj()
    try:
        data = base64.b64decode(cursor[: 2 * MAX_LENGTH] + "=" * (-len(cursor) % 4), altchars=b"-_", validate=True)
        body = inflater.decompress(data[1:], max_bytes) if data[:1] == version else b""
    except (ValueError, TypeError, zlib.error):
        return b""
    return body if inflater.eof and not inflater.unused_data else b""


def _plain(cursor: str, entries: EntryCodec) -> Span | None:
    try:
        body = base64.urlsafe_b64decode(cursor[:100] + "==")[1:-4]
    except (ValueError, TypeError):
        return None
    after, until = body[: entries.width], body[entries.width :]
    span = Span(after, until or END)
    is_valid = entries.is_entry(after) and (not until or entries.is_entry(until)) and encode(span) == cursor
    return span if is_valid else None


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
