"""Cursors. Each describes the part of a feed that a client has still to read, so no server keeps state.

A cursor is base64, and its first byte is its format. A plain cursor holds the last entry examined, perhaps an entry to
stop at, and a checksum. A refresh cursor holds a whole `Span`, deflated.

A ranked cursor carries the rest of its pool in order, so that scores may change between pages. It is deflated, and
holds flags, the number of posts, their ids, and the plain or refresh span that is left below the pool.
"""

import base64
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.domain.entries import END, START, EntryCodec
from pipeline.domain.ids import Id
from pipeline.errors import BadInput

MAX_LENGTH = 4000  # characters
MAX_LISTED = 5000
MAX_SPAN_BYTES = (MAX_LISTED + 6) * len(END)

_PLAIN, _REFRESH = b"\x01", b"\x02"

MAX_ID_BYTES = 3200  # keeps a request line well inside the 8 kB that proxies allow
MAX_REFRESH_ID_BYTES = 2400  # leaves room for the rest of a refresh within MAX_LENGTH
MAX_RANKED_LENGTH = 4400
_RANKED, _RANKED_REFRESH = b"\x81", b"\x82"
_RANKED_HEADER_BYTES = 3


class Span(NamedTuple):
    """The part of a feed strictly between the positions `after` and `until`.

    The span of a refresh also names single entries, in order, in `listed`. Down to and including `split` it holds only
    the listed entries. Below `split` it holds all except them. `pipeline.domain.refresh` explains why.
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
        """Return the part of this span that comes after `position`."""
        listed = self.listed and self.listed[bisect_right(self.listed, position) :]
        return Span(position, self.until, self.split, listed, START, 0, self.needs_sql)


def encode(span: Span) -> str:
    if span.is_plain:
        body = _PLAIN + span.after + (b"" if span.until == END else span.until)
        return _text(body + zlib.crc32(body).to_bytes(4))
    return _render_within_limit(span, lambda body: _deflate(_REFRESH, body))


def decode(cursor: str, entries: EntryCodec, what: str = "cursor") -> Span:
    span = (
        _unpack(body, entries)
        if (body := _inflate(_REFRESH, cursor, MAX_SPAN_BYTES))
        else _decode_plain(cursor, entries)
    )
    if span is None:
        raise BadInput(f"the {what} is not one that Fanline issued: pass a page's cursor back unchanged")
    return span


def span_of(cursor: str | None, newer_than: str | None, entries: EntryCodec) -> Span:
    """Return the span that a request asks for. A cursor that continues a refresh works alone, under either name."""
    span = Span() if cursor is None else decode(cursor, entries)
    if cursor is not None and span.after == START:
        raise BadInput("the cursor is a page's `newest_cursor`: pass it as `newer_than`")
    if newer_than is None:
        return span
    newer = decode(newer_than, entries, "newer_than cursor")
    if newer.is_plain and newer.until == END:  # a `newest_cursor` that 0.2.0 issued
        newer = Span(START, newer.after)
    if cursor is None:
        return newer
    if not span.is_plain:
        return span
    return newer.below(max(span.after, newer.after))._replace(until=min(span.until, newer.until))


def _render_within_limit(span: Span, render: Callable[[bytes], str]) -> str:
    """Render a span in at most MAX_LENGTH characters, leaving out its oldest listed entries if that is needed.

    Leaving entries out only widens the span, so a post may be repeated but none is lost.
    """
    kept = min(len(span.listed), MAX_LISTED)
    while True:
        if kept < len(span.listed):
            listed = span.listed[:kept]
            if span.listed[kept] <= span.split:
                span = span._replace(split=listed[-1] if listed else span.after, needs_sql=True)
            span = span._replace(listed=listed)
        text = render(_pack(span))
        if len(text) <= MAX_LENGTH or not kept:
            return text
        kept = min(kept * MAX_LENGTH // len(text), kept - 1 - kept // 50)


def _pack(span: Span) -> bytes:
    """Return a span as bytes. Listed entries go column by column, which deflates well since neighbours are alike."""
    after, until, split, listed, checkpoint, checkpoint_at, needs_sql = span
    lengths = bytes((needs_sql, len(after), len(until), len(split), len(checkpoint)))
    joined, width = b"".join(listed), len(listed[0]) if listed else 0
    columns = [joined[column::width] for column in range(width)] if len(listed) > 1 else listed
    return b"".join([lengths, checkpoint_at.to_bytes(8, signed=True), after, until, split, checkpoint, *columns])


def _unpack(body: bytes, entries: EntryCodec) -> Span | None:
    """Return the span that `body` holds, or None unless it is a packed span of this feed's entries."""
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


def _deflate(version: bytes, body: bytes) -> str:
    """Return the text of a deflated cursor. The zlib format includes a checksum."""
    return _text(version + zlib.compress(body))


def _inflate(version: bytes, cursor: str, max_bytes: int) -> bytes:
    """Return the body of a deflated cursor, or nothing unless it is whole and of this version."""
    inflater = zlib.decompressobj()
    try:
        data = base64.b64decode(cursor[: 2 * MAX_LENGTH] + "=" * (-len(cursor) % 4), altchars=b"-_", validate=True)
        body = inflater.decompress(data[1:], max_bytes) if data[:1] == version else b""
    except (ValueError, TypeError, zlib.error):
        return b""
    return body if inflater.eof and not inflater.unused_data else b""


def _decode_plain(cursor: str, entries: EntryCodec) -> Span | None:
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


class RankedPosition(NamedTuple):
    """Where a ranked read goes on.

    `queue` holds the scored posts that are still to be shown, best first. `rest` is the feed below their pool, or None
    if there is no more. `stale` says that the pool came from a stale cache.
    """

    queue: list[Id]
    rest: Span | None
    stale: bool = False


def encode_ranked(position: RankedPosition, entries: EntryCodec) -> str:
    body = (
        bytes([position.stale])
        + len(position.queue).to_bytes(2)
        + b"".join(map(entries.ids.descending, position.queue))
    )
    if position.rest and not position.rest.is_plain:
        return _render_within_limit(position.rest, lambda rest: _deflate(_RANKED_REFRESH, body + rest))
    if position.rest:
        body += position.rest.after + (b"" if position.rest.until == END else position.rest.until)
    return _deflate(_RANKED, body)


def decode_ranked(cursor: str, entries: EntryCodec) -> RankedPosition:
    max_bytes, width = _RANKED_HEADER_BYTES + MAX_ID_BYTES + MAX_SPAN_BYTES, entries.ids.width
    plain = _inflate(_RANKED, cursor, max_bytes)
    body = plain or _inflate(_RANKED_REFRESH, cursor, max_bytes)
    end = _RANKED_HEADER_BYTES + int.from_bytes(body[1:_RANKED_HEADER_BYTES]) * width
    if plain:
        after, until = body[end : end + entries.width], body[end + entries.width :]
        is_valid = all(entries.is_entry(each) for each in (after, until) if each)
        rest = Span(after, until or END) if after != START else None
    else:
        rest = _unpack(body[end:], entries)
        is_valid = rest is not None and rest.after != START
    if not is_valid or end > min(len(body), _RANKED_HEADER_BYTES + MAX_ID_BYTES):
        raise BadInput("the cursor is not one that a ranked page issued: pass it back unchanged, with the same order")
    queue = [
        entries.ids.from_descending(body[start : start + width]) for start in range(_RANKED_HEADER_BYTES, end, width)
    ]
    return RankedPosition(list(dict.fromkeys(queue)), rest, stale=bool(body[0]))
