"""What Faust's conductor and table recovery ask of any consumer, answered by a group member."""

from collections.abc import Iterable, Mapping
from typing import Any

import aiokafka
from aiokafka import TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.consumer import Consumer
from faust.types import TP

from agents.member import Hooks, Member

_MAX_RECOVERED = 20_000  # changelog records: about a second's worth


class _Listener(aiokafka.ConsumerRebalanceListener):  # type: ignore[misc]
    """Both halves stop the flow: the last rebalance's recovery can resume it between them."""

    def __init__(self, consumer: "MemberAdapter") -> None:
        self._consumer = consumer

    async def on_partitions_revoked(self, revoked: Iterable[TP]) -> None:
        self._stop_flow()
        await self._consumer.on_partitions_revoked({TP(*each) for each in revoked})

    async def on_partitions_assigned(self, assigned: Iterable[TP]) -> None:
        consumer = self._consumer
        self._stop_flow()
        consumer.app.consumer_generation_id = generation = consumer.member.generation
        consumer.member.begin_assignment()
        await consumer.on_partitions_assigned({TP(*each) for each in assigned}, generation)

    def _stop_flow(self) -> None:
        self._consumer.stop_flow()
        self._consumer.app.on_rebalance_start()


class MemberAdapter(Consumer):  # type: ignore[misc]
    consumer_stopped_errors = (aiokafka.ConsumerStoppedError,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.hooks: Hooks = self.transport.hooks
        self.member = Member(self.hooks, self.app.assignor if self.app.tables else RoundRobinPartitionAssignor)
        self._kafka = self.member.kafka

    async def on_start(self) -> None:
        await self._kafka.start()

    async def on_stop(self) -> None:
        """The lane has left its group already."""

    async def subscribe(self, topics: Iterable[str]) -> None:
        self._kafka.subscribe(list(topics), listener=_Listener(self))

    def assignment(self) -> set[TP]:
        return {TP(*each) for each in self._kafka.assignment()}

    def pause_partitions(self, tps: Iterable[TP]) -> None:
        super().pause_partitions(tps)
        self._kafka.pause(*self._assigned_among(tps))

    def resume_partitions(self, tps: Iterable[TP]) -> None:
        super().resume_partitions(tps)
        self._kafka.resume(*self._assigned_among(tps))

    def highwater(self, tp: TP) -> Any:
        return self._kafka.highwater(TopicPartition(*tp))

    async def highwaters(self, *partitions: TP) -> Any:
        return await self._kafka.end_offsets(list(partitions)) if partitions else {}

    async def earliest_offsets(self, *partitions: TP) -> Any:
        """Where recovery begins. Kafka may leave a week of a changelog uncompacted, and a table may lack its oldest."""
        starts = await self._kafka.beginning_offsets(list(partitions)) if partitions else {}
        ends = await self.highwaters(*partitions)
        return {tp: max(start, ends[tp] - _MAX_RECOVERED // len(partitions)) for tp, start in starts.items()}

    async def position(self, tp: TP) -> Any:
        return await self._kafka.position(TopicPartition(*tp))

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        for tp, offset in partitions.items():
            self._kafka.seek(TopicPartition(*tp), offset)

    async def seek_to_committed(self) -> dict[TP, int]:
        """aiokafka starts each assignment at the committed offsets already."""
        return {}

    def topic_partitions(self, topic: str) -> int | None:
        return len(self._kafka.partitions_for_topic(topic) or ()) or None

    def ack(self, message: object) -> bool:
        """Offsets follow batches, not events."""
        return True

    async def commit(self, *_: object, **__: object) -> bool:
        await self.member.commit()
        return True

    def _assigned_among(self, tps: Iterable[TP]) -> set[TopicPartition]:
        return {TopicPartition(*tp) for tp in tps} & set(self._kafka.assignment())

    def _new_topicpartition(self, topic: str, partition: int) -> TP:
        return TP(topic, partition)
