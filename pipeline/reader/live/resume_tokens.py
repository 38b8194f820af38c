"""Resume tokens, which are the ids of a stream's events.

A token is base64 of a format version, a `ResumeToken` in MessagePack, and a checksum.
"""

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

    `seen_digest` is a hash of the last seen post that was saved, by which a resumed stream can tell if any were lost.
    `position` is the next offset of each partition. `gap_epoch` is the latest gap that the client knows of. A token of
    version 1 has none, and so precedes every gap.
    """

    seen_digest: int
    position: Position
    gap_epoch: int = 0


def encode(token: ResumeToken) -> str:
    return _text(_VERSION, token)


def decode(text: str) -> ResumeToken:
    with suppress(ValueError, LookupError, msgspec.DecodeError):
        body = base64.urlsafe_b64decode(text + "==")[:-4]
        fields = _DECODERS[body[0]].decode(body[1:])
        token = ResumeToken(*fields)
        if _text(body[0], fields) == text and all(0 <= number < 2**63 for number in (*token.position, token.gap_epoch)):
            return token
    raise BadInput("the Last-Event-ID is not one that Fanline issued: pass an event's id back unchanged")


def _text(version: int, fields: tuple[object, ...]) -> str:
    body = bytes([version]) + msgspec.msgpack.encode(fields)
    return base64.urlsafe_b64encode(body + zlib.crc32(body).to_bytes(4)).rstrip(b"=").decode()


def later(one: Position, other: Position) -> Position:
    """Return the higher of two positions' offsets in each partition."""
    return tuple(map(max, zip_longest(one, other, fillvalue=0)))


def offset_in(position: Position, partition: int) -> int:
    return position[partition] if partition < len(position) else 0
