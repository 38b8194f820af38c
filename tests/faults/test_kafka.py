"""Kafka and Kafka Connect, killed and restarted. The module has a stack of its own."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from pipeline.topology import lanes
from tests.faults import looking
from tests.faults.traffic import PULLED, delivery, drill
from tests.support import short_timeouts
from tests.support.stacks import running_stack
from tests.support.waiting import assert_wait_fails, eventually

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("stack")) as stack:
        yield stack


@pytest.fixture(scope="module")
async def site(open_site):
    async with open_site() as site:
        yield site


@asynccontextmanager
async def killed(site, service):
    await asyncio.to_thread(site.stack.kill, service)
    try:
        assert service not in site.stack.pids()
        yield
    finally:
        await asyncio.to_thread(site.stack.start, service)


async def test_kafka_killed_with_workers_started_and_stopped_meanwhile(site):
    started, (survivor,) = time.monotonic(), site.workers
    leaver = await site.start_worker()
    async with drill(site) as traffic:
        await site.post(PULLED, 30)
        async with killed(site, "kafka"):
            site.workers.remove(leaver)
            late, code = await asyncio.gather(site.adopt_worker(site.spawn("worker", "deliver")), leaver.stop())
            assert code == 0, leaver.log
            await eventually(lambda: looking.complains_of(site, survivor, "Kafka"))
            await assert_wait_fails(site, "Kafka")
        await delivery(site, "Kafka came back")
        await eventually(lambda: looking.is_ready(site, late), 60)
    assert not traffic.counts["refused"]
    assert not await site.records("dead-letters")
    for process in site.processes:
        looking.assert_quiet(process, time.monotonic() - started)


async def test_connect_killed(site):
    async with drill(site, seed=1) as traffic:
        async with killed(site, "connect"):
            await traffic.flow()
            await assert_wait_fails(site, "Debezium is behind")
        await delivery(site, "Connect came back")
    assert not await site.records("dead-letters")


async def test_kafka_down_for_so_long_that_lanes_restart(site):
    epoch = await site.epoch()
    await site.stop_workers()
    worker = await site.adopt_worker(site.spawn(*lanes(site.settings), module=short_timeouts.__name__))
    await eventually(lambda: looking.is_ready(site, worker), 60)
    async with drill(site, seed=2):
        async with killed(site, "kafka"):
            await eventually(lambda: "Unable to bootstrap" in str(worker.logged("restarting a lane")), 60)
        await delivery(site, "Kafka came back")
    assert await site.epoch() == epoch
