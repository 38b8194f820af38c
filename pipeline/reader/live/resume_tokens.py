"""A stream's event ids: a format version, a witness, the next offset of each partition, a gap epoch, a checksum."""

import base64
import zlib
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from pipeline.errors import BadInput

Position = tuple[int, ...]  # by partition; one that is missing is at 0

_VERSION = 2
_DECODERS: dict[int, msgspec.msgpack.Decoder[Any]] = {
    1: msgspec.msgpack.Decoder(tuple[int, Position]),
    2: msgspec.msgpack.Decoder(tuple[int, Position, int]),
}


class ResumeToken(NamedTuple):
    """The point from which a client resumes.

    `witness` stands for the last sighting that was saved, so that a resumed stream can tell if any were lost.
    `gap_epoch` is the latest gap that the client knows of. An id of version 1 has none, and so precedes every gap.
    """

    witness: int
    position: Position
    gap_epoch: int = 0


def encode(mark: ResumeToken) -> str:
    return _text(_VERSION, mark)


def decode(text: str) -> ResumeToken:
    with suppress(ValueError, LookupError, msgspec.DecodeError):
        body = base64.urlsafe_b64decode(text + "==")[:-4]
        fields = _DECODERS[body[0]].decode(body[1:])
        mark = ResumeToken(*fields)
        if _text(body[0], fields) == text and all(0 <= number < 2**63 for number in (*mark.position, mark.gap_epoch)):
            return mark
    raise BadInput("the Last-Event-ID is not one that Fanline issued: pass an event's id back unchanged")


def _text(version: int, fields: tuple[object, ...]) -> str:
    body = bytes([version]) + msgspec.msgpack.encode(fields)
    return base64.urlsafe_b64encode(body + zlib.crc32(body).to_bytes(4)).rstrip(b"=").decode()


def later(one: Position, other: Position) -> Position:
    return tuple(map(max, zip_longest(one, other, fillvalue=0)))


def offset_in(position: Position, partition: int) -> int:
    return position[partition] if partition < len(position) else 0
