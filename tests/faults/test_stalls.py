"""Kafka clients that would stand still for ever, while the broker is well."""

import asyncio
import ctypes
from operator import attrgetter

import pytest
import uvloop
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from pipeline.errors import Unavailable
from pipeline.stores.kafka.broker import open_consumer
from pipeline.stores.kafka.tail import open_tail
from pipeline.topology import lanes
from tests.faults import looking
from tests.faults.traffic import delivery, drill
from tests.support.sabotage import spawn_sabotaged
from tests.support.waiting import eventually

LANES_FETCHING = "aiokafka.consumer.fetcher:Fetcher", "_update_fetch_positions"  # no other consumer of a worker asks


@pytest.fixture(scope="module")
async def site(open_site):
    async with open_site() as site:
        yield site


def reset(transport):
    """Linux resets a socket that is connected to the null address."""
    assert ctypes.CDLL(None).connect(transport.get_extra_info("socket").fileno(), bytes(16), 16) == 0


@pytest.mark.parametrize("turns", range(4))
async def test_a_request_just_after_a_reset_fails_as_on_any_broken_connection(site, turns):
    """For a turn or two of uvloop, the socket is closed and aiokafka has yet to hear of it."""

    async def request():
        async with open_consumer(site.settings) as consumer:
            connection = await consumer._client._get_conn(consumer._client.get_random_node())
            transport = connection._writer.transport
            reset(transport)
            await eventually(transport.is_closing, every=0)
            for _ in range(turns):
                await asyncio.sleep(0)
            with pytest.raises(KafkaConnectionError):
                await connection.send(MetadataRequest([]))

    await asyncio.to_thread(uvloop.run, request())


@pytest.mark.parametrize("task", ["_fetcher._fetch_task", "_client._sync_task"])
async def test_a_tail_whose_task_has_ended_says_so(site, task):
    async with open_tail(site.settings) as tail:
        attrgetter(task)(tail._consumer).cancel()
        with pytest.raises(Unavailable, match="a task of the consumer has ended"):
            async with asyncio.timeout(30):
                async for _ in tail.batches():
                    pass


async def test_a_consumer_that_stops_at_once_raises_nothing_and_leaves_no_task(site):
    """As when the first request fails without being sent, to a broker that is fenced after a pause."""

    async def open_and_stop():
        async with open_consumer(site.settings) as consumer:
            return [consumer._fetcher._fetch_task, consumer._client._sync_task]

    (tasks,) = await asyncio.gather(open_and_stop(), return_exceptions=True)
    assert [task.done() for task in tasks] == [True, True]


async def test_a_lane_that_stands_still_is_unready_and_then_restarts(site):
    epoch = await site.epoch()
    await site.stop_workers()
    await site.start_worker(*lanes(site.settings).keys() - {"follows", "posts", "deliver"})
    async with drill(site):
        dead = await spawn_sabotaged(site, "raise", *LANES_FETCHING, "follows")
        dropped = await spawn_sabotaged(site, "skip", "agents.runtime.consumer:BatchConsumer", "put_on_stream", "posts")
        hung = await spawn_sabotaged(site, "hang", *LANES_FETCHING, "deliver")
        await eventually(lambda: looking.complains_of(site, hung, "deliver gets nothing from Kafka"))
        await delivery(site, "three lanes stood still")
    for worker, reason in [(dead, "a task of the consumer has ended"), (dropped, "stalled"), (hung, "stalled")]:
        assert reason in str(worker.logged("restarting a lane"))
    assert await site.epoch() == epoch
