"""A stream's event ids: a format version, a witness, the next offset of each partition, and a checksum."""

import base64
import zlib
from itertools import zip_longest
from typing import NamedTuple

import msgspec

from pipeline.errors import BadInput

Position = tuple[int, ...]  # by partition; one that is missing is at 0

_VERSION = b"\x01"
_decoder = msgspec.msgpack.Decoder(tuple[int, Position])


class Mark(NamedTuple):
    """`witness` stands for the last sighting that was saved, so that a resumed stream can tell if any were lost."""

    witness: int
    position: Position


def encode(mark: Mark) -> str:
    body = _VERSION + msgspec.msgpack.encode(mark)
    return base64.urlsafe_b64encode(body + zlib.crc32(body).to_bytes(4)).rstrip(b"=").decode()


def decode(text: str) -> Mark:
    try:
        mark = Mark(*_decoder.decode(base64.urlsafe_b64decode(text + "==")[1:-4]))
        if encode(mark) == text and all(0 <= offset < 2**63 for offset in mark.position):
            return mark
    except (ValueError, msgspec.DecodeError):
        pass
    raise BadInput("the Last-Event-ID is not one that Fanline issued: pass an event's id back unchanged")


def later(one: Position, other: Position) -> Position:
    return tuple(map(max, zip_longest(one, other, fillvalue=0)))


def offset_in(position: Position, partition: int) -> int:
    return position[partition] if partition < len(position) else 0
