"""`fanline events`: follows the feed-update events that match a filter."""

from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from pipeline.config.settings import Settings
from pipeline.stores.kafka.client import Record
from pipeline.stores.kafka.tail import open_tail
from schemas.errors import BadRecord
from schemas.events import read_event


class TailedEvent(msgspec.Struct):
    """A record from the feed-updates topic. If it is not a known event, `data` is None and `error` says why."""

    time: datetime
    partition: int
    offset: int
    type: str
    id: str
    data: dict[str, Any] | None = None
    error: str | None = None


class Filter(NamedTuple):
    """Selects events. An event must match every field that is set."""

    types: tuple[str, ...] = ()
    post: str | None = None
    author: str | None = None
    user: str | None = None

    def matches(self, event: TailedEvent) -> bool:
        data = event.data or {}
        return (
            (not self.types or event.type in self.types)
            and self.post in (None, data.get("post_id"))
            and self.author in (None, data.get("author_id"))
            and self.user in (None, data.get("user_id"), *data.get("user_ids", ()))
        )


async def follow(settings: Settings, wanted: Filter, *, from_start: bool, forever: bool) -> AsyncGenerator[TailedEvent]:
    """Yield the matching events. Unless `forever` is set, it stops at the end that the topic had when it began."""
    async with open_tail(settings, from_start=from_start) as tail:
        batches = tail.batches() if forever else tail.broker.read(tail.offsets, await tail.broker.ends([*tail.offsets]))
        async for batch in batches:
            for event in filter(wanted.matches, map(_decode, batch)):
                yield event


def _decode(record: Record) -> TailedEvent:
    kind, name = ((dict(record.headers).get(key) or b"").decode(errors="replace") for key in ("ce_type", "ce_id"))
    event = TailedEvent(
        datetime.fromtimestamp(record.timestamp / 1000, UTC), record.partition, record.offset, kind, name
    )
    try:
        event.data = msgspec.structs.asdict(read_event(record.headers, record.value))
    except BadRecord as error:
        event.error = str(error)
    return event
