"""A dead letter is the original key, value and headers, plus one header that says whence and why."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from schemas.topics import Outgoing, Topic

HEADER = "fanline-dead-letter"
_LONGEST_REASON = 1000


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    stage: str
    topic: str
    partition: int
    offset: int
    reason: str


def dead_letter(
    origin: Origin, key: bytes | None, value: bytes | None, headers: Sequence[tuple[str, bytes]]
) -> Outgoing:
    note = msgspec.json.encode(msgspec.structs.replace(origin, reason=origin.reason[:_LONGEST_REASON]))
    kept = [header for header in headers if header[0] != HEADER]
    return Outgoing(Topic.DEAD_LETTERS, key, value, (*kept, (HEADER, note)))


def origin_in(headers: Sequence[tuple[str, bytes]]) -> Origin | None:
    """None for a record that no worker of this release put among the dead letters."""
    try:
        return msgspec.json.decode(dict(headers).get(HEADER) or b"", type=Origin)
    except (ValueError, RecursionError):
        return None
