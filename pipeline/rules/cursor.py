"""Cursors: a format version, the last entry examined, perhaps an entry to stop at, and a checksum."""

import base64
import zlib
from typing import NamedTuple

from pipeline.errors import BadInput
from pipeline.rules.entries import END, START, EntryCodec

_VERSION = b"\x01"
_LONGEST = 100


class Span(NamedTuple):
    """The part of a feed strictly between two positions."""

    after: bytes = START
    until: bytes = END


def encode(span: Span) -> str:
    body = _VERSION + span.after + (b"" if span.until == END else span.until)
    return base64.urlsafe_b64encode(body + zlib.crc32(body).to_bytes(4)).rstrip(b"=").decode()


def decode(cursor: str, entries: EntryCodec, what: str = "cursor") -> Span:
    try:
        body = base64.urlsafe_b64decode(cursor[:_LONGEST] + "==")[1:-4]
    except (ValueError, TypeError):
        body = b""
    after, until = body[: entries.width], body[entries.width :]
    span = Span(after, until or END)
    if not entries.is_entry(after) or (until and not entries.is_entry(until)) or encode(span) != cursor:
        raise BadInput(f"the {what} is not one that Fanline issued: pass a page's cursor back unchanged")
    return span


def span_of(cursor: str | None, newer_than: str | None, entries: EntryCodec) -> Span:
    """A cursor that continues a refresh carries its own end, and works under either name."""
    span = Span() if cursor is None else decode(cursor, entries)
    if newer_than is None:
        return span
    mark = decode(newer_than, entries, "newer_than cursor")
    if mark.until == END:
        mark = Span(START, mark.after)
    return Span(max(span.after, mark.after), min(span.until, mark.until))
