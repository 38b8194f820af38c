"""Reading the dead letters. Kafka keeps them, and Postgres remembers which have been dealt with."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition

from pipeline.domain.times import format_time
from pipeline.errors import BadInput, FanlineError
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.backlogs import bounds
from pipeline.stores.kafka.broker import Broker
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.controls import Controls, Span
from schemas.dead_letters import Origin, origin_in
from schemas.topics import Topic

WAITING = "waiting"


class Summary(msgspec.Struct):
    """`state` is waiting, redriven or discarded. `origin` is None if no worker wrote the letter."""

    id: str
    at: str
    state: str
    origin: Origin | None


class Letter(NamedTuple):
    summary: Summary
    record: Record


async def letter_spans(broker: Broker, namespace: str) -> list[Span]:
    starts, ends = await bounds(broker, [Topic.DEAD_LETTERS.under(namespace)])
    firsts = await broker.firsts(starts, ends)
    return sorted(Span(each.partition, first.offset, ends[each], first.timestamp) for each, first in firsts.items())


class DeadLetters:
    """A letter's id is its offset, with its partition in front if the topic has been given more than one."""

    def __init__(self, backend: Backend, broker: Broker) -> None:
        self._broker, self._namespace = broker, backend.settings.namespace
        self.controls = Controls(backend.postgres.db, self._namespace)

    async def count_waiting(self) -> int:
        return await self.controls.count_waiting(await letter_spans(self._broker, self._namespace))

    async def each(self, ids: Sequence[str] = ()) -> AsyncGenerator[Letter, None]:
        """The letters with these ids, or else all, oldest first. Every id is checked before the first is given."""
        spans = await letter_spans(self._broker, self._namespace)
        for span in dict.fromkeys(_find(text, spans) for text in ids) if ids else spans:
            partition = TopicPartition(Topic.DEAD_LETTERS.under(self._namespace), span.partition)
            outcomes = await self.controls.outcomes(span)
            async with aclosing(self._broker.read({partition: span.start}, {partition: span.end})) as batches:
                async for batch in batches:
                    for record in batch:
                        yield Letter(_summary(record, outcomes.get(record.offset, WAITING)), record)


def _summary(record: Record, state: str) -> Summary:
    name = f"{record.partition}-{record.offset}" if record.partition else str(record.offset)
    return Summary(name, format_time(record.timestamp), state, origin_in(record.headers or ()))


def _find(text: str, spans: list[Span]) -> Span:
    match = re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,19})", text)
    if match is None:
        raise BadInput(f"{text[:60]!r} is not a dead letter's id. Run `fanline dlq list` to see them.")
    partition, offset = int(match[1] or 0), int(match[2])
    for span in spans:
        if span.partition == partition and span.start <= offset < span.end:
            return span._replace(start=offset, end=offset + 1)
    raise FanlineError(f"there is no dead letter {text}. Run `fanline dlq list --all`.")
