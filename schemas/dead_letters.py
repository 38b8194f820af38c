"""The format of a dead letter: the original key, value and headers, plus a header with its origin and the error."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from schemas.topics import Outgoing, Topic

HEADER = "fanline-dead-letter"
_MAX_REASON_LENGTH = 1000


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """Where a dead letter came from, and why its stage rejected it."""

    version: Literal[1] = 1
    stage: str
    topic: str
    partition: int
    offset: int
    reason: str


def dead_letter(
    origin: Origin, key: bytes | None, value: bytes | None, headers: Sequence[tuple[str, bytes]]
) -> Outgoing:
    note = msgspec.json.encode(msgspec.structs.replace(origin, reason=origin.reason[:_MAX_REASON_LENGTH]))
    kept = [header for header in headers if header[0] != HEADER]
    return Outgoing(Topic.DEAD_LETTERS, key, value, (*kept, (HEADER, note)))


def origin_in(headers: Sequence[tuple[str, bytes]]) -> Origin | None:
    """Return a dead letter's origin, or None if no worker of this release wrote it."""
    try:
        return msgspec.json.decode(dict(headers).get(HEADER) or b"", type=Origin)
    except (ValueError, RecursionError):
        return None
