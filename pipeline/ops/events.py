"""Following the feed-update events that match a filter."""

from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from pipeline.config.settings import Settings
from pipeline.stores.kafka.client import Record
from pipeline.stores.kafka.tail import open_tail
from schemas.errors import BadRecord
from schemas.events import read_event


class Seen(msgspec.Struct):
    """A record that is not a known event has no `data`, and says why in `error`."""

    time: datetime
    partition: int
    offset: int
    type: str
    id: str
    data: dict[str, Any] | None = None
    error: str | None = None


class Filter(NamedTuple):
    """Every part that is given must match."""

    types: tuple[str, ...] = ()
    post: str | None = None
    author: str | None = None
    user: str | None = None

    def matches(self, seen: Seen) -> bool:
        data = seen.data or {}
        return (
            (not self.types or seen.type in self.types)
            and self.post in (None, data.get("post_id"))
            and self.author in (None, data.get("author_id"))
            and self.user in (None, data.get("user_id"), *data.get("user_ids", ()))
        )


async def follow(settings: Settings, wanted: Filter, *, from_start: bool, forever: bool) -> AsyncGenerator[Seen]:
    """Unless `forever`, it stops at the events that the topic held when it began."""
    async with open_tail(settings, from_start=from_start) as tail:
        batches = tail.batches() if forever else tail.broker.read(tail.offsets, await tail.broker.ends([*tail.offsets]))
        async for batch in batches:
            for seen in filter(wanted.matches, map(_seen, batch)):
                yield seen


def _seen(record: Record) -> Seen:
    kind, name = ((dict(record.headers).get(key) or b"").decode(errors="replace") for key in ("ce_type", "ce_id"))
    seen = Seen(datetime.fromtimestamp(record.timestamp / 1000, UTC), record.partition, record.offset, kind, name)
    try:
        seen.data = msgspec.structs.asdict(read_event(record.headers, record.value))
    except BadRecord as error:
        seen.error = str(error)
    return seen
