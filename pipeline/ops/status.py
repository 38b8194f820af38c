"""`fanline status`: measuring the pipeline from outside its workers. Each service is asked on its own."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

from pipeline.capture.connect import Connect
from pipeline.capture.gaps import Capture
from pipeline.capture.watchdog import offset_fault
from pipeline.config.settings import Settings
from pipeline.errors import FanlineError, Refused, Unavailable
from pipeline.ops.dead_letters import letter_spans
from pipeline.ops.health import OLDEST_HEARTBEAT, LaneStatus, Service, SlotStatus, Status, problems_in
from pipeline.ops.mappings import mapping_problems
from pipeline.stores.kafka.backlogs import age_of, backlogs, newest
from pipeline.stores.kafka.broker import Broker, open_broker
from pipeline.stores.kafka.names import TopicNames
from pipeline.stores.postgres.controls import Controls, Span
from pipeline.stores.postgres.store import PostgresStore
from pipeline.stores.redis.server_facts import plain_client
from pipeline.topology import STAGES, lanes
from schemas import debezium
from schemas.errors import BadRecord

_ANSWER_SECONDS = 10
_CLOSE_SECONDS = 1
_BEAT_SECONDS = 2


class Monitor:
    """Keeps its connections between measurements. A worker lends it its own pool."""

    def __init__(self, settings: Settings, postgres: PostgresStore | None = None) -> None:
        for name in ("postgres_url", "kafka_brokers"):
            settings.address(name)
        self._settings, self._postgres, self._lanes = settings, postgres, lanes(settings)
        self._redis = plain_client(settings, _ANSWER_SECONDS)
        self._broker: Broker | None = None
        self._spans: list[Span] = []
        self._stores, self._kafka = AsyncExitStack(), AsyncExitStack()

    async def measure(self) -> Status:
        status = Status([LaneStatus(name) for name in self._lanes])
        probes = {"postgres": self._ask_postgres, "redis": self._ask_redis, "kafka": self._ask_kafka}
        if self._settings.connect_url:
            probes["connect"] = self._ask_connect
        status.services = await asyncio.gather(*(_probe(name, ask, status) for name, ask in probes.items()))
        if not status.has_measured("kafka"):
            await self._leave_kafka()
        elif status.has_measured("postgres"):
            status.services[0] = await _probe("postgres", self._ask_both, status)
        if status.gap and not status.capture_fault and status.has_measured("connect"):
            await _probe("connect", self._ask_offset, status)
        status.problems = problems_in(status)
        return status

    async def aclose(self) -> None:
        await self._leave_kafka()
        await self._stores.aclose()
        await self._redis.close()

    async def _ask_postgres(self, status: Status) -> None:
        if self._postgres is None:
            self._postgres = await PostgresStore.open(self._settings, connections=1)
            self._stores.push_async_callback(self._postgres.aclose)
        postgres, capture = self._postgres, Capture(self._settings, self._postgres.db, self._postgres.queries.layout)
        state, (slot, fault, status.gap) = await postgres.state.read(), await capture.condition()
        status.epoch, status.epoch_reason = state.epoch, state.epoch_reason
        status.capture_fault = str(fault) if fault else None
        status.slot = SlotStatus(not fault, slot.active, slot.held) if slot else SlotStatus(False, False, None)
        controls = Controls(postgres.db, self._settings.namespace)
        status.pulled_authors, status.pinned_authors = await controls.count_modes()
        status.mapping_problems = await mapping_problems(self._settings, postgres)
        for lane in status.lanes:
            lane.paused = STAGES[lane.stage].is_among(state.paused)
        if self._settings.cdc_slot:  # a team's own connector may not make heartbeats
            await postgres.state.beat()

    async def _ask_redis(self, status: Status) -> None:
        await self._redis.infos("replication")

    async def _ask_kafka(self, status: Status) -> None:
        broker = self._broker = self._broker or await self._kafka.enter_async_context(open_broker(self._settings))
        found = await backlogs(broker, {lane.group: lane.topics for lane in self._lanes.values()})
        for lane in status.lanes:
            lane.backlog, lane.oldest_age_seconds, lane.workers = found[self._lanes[lane.stage].group]
        self._spans = await letter_spans(broker, self._settings.namespace)
        status.heartbeat_age_seconds = age = await self._heartbeat_age(broker)
        if self._settings.cdc_slot and (age is None or age > OLDEST_HEARTBEAT):
            await asyncio.sleep(_BEAT_SECONDS)
            status.heartbeat_age_seconds = await self._heartbeat_age(broker)

    async def _ask_both(self, status: Status) -> None:
        assert self._postgres
        status.dead_letters = await Controls(self._postgres.db, self._settings.namespace).count_waiting(self._spans)

    async def _ask_connect(self, status: Status) -> None:
        if found := await Connect(self._settings).status():
            status.connector, status.connector_error = found.state, found.reason or None
            if found.has_oversized_record and not self._settings.cdc_slot:
                status.connector_error = f"a row change is too large for Kafka, and `init` skips it: {found.reason}"
        elif not self._settings.cdc_slot:
            status.connector = "MISSING"

    async def _ask_offset(self, status: Status) -> None:
        assert self._postgres
        if fault := await offset_fault(
            Capture(self._settings, self._postgres.db, self._postgres.queries.layout), self._settings
        ):
            status.capture_fault = str(fault)

    async def _heartbeat_age(self, broker: Broker) -> float | None:
        """From its commit, since a connector that is far behind delivers old heartbeats all the time."""
        record = await newest(broker, TopicNames(self._settings).heartbeat)
        if record is None:
            return None
        with suppress(BadRecord):
            return age_of(debezium.decode(record.key, record.value).at or record.timestamp)
        return age_of(record.timestamp)

    async def _leave_kafka(self) -> None:
        self._broker = None
        with suppress(Exception):  # an orderly close waits on a broker that may be down
            await asyncio.wait_for(self._kafka.aclose(), _CLOSE_SECONDS)


async def _probe(name: str, ask: Callable[[Status], Awaitable[None]], status: Status) -> Service:
    try:
        await asyncio.wait_for(ask(status), _ANSWER_SECONDS)
    except TimeoutError:
        return Service(name, False, f"no answer in {_ANSWER_SECONDS} s")
    except FanlineError as error:
        return Service(name, isinstance(error, Refused) or not isinstance(error, Unavailable), str(error))
    return Service(name, True)
