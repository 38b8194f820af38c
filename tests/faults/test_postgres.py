"""A Postgres that dies or hangs, and a replication slot that is dropped, invalidated or made again unseen."""

import asyncio
import time
from contextlib import closing

import psutil
import pytest

from pipeline.capture.connect import Connect
from pipeline.capture.startup import release_slot
from pipeline.dev.stack.postgres import Postgres
from pipeline.stores.postgres.database import Database
from tests.faults import looking
from tests.faults.traffic import PROBE_AUTHOR, PROBE_READER, delivery, drill
from tests.integration.ops.setup.footprint import until_unread
from tests.support.waiting import assert_wait_fails, eventually


@pytest.fixture(scope="module")
async def site(open_site):
    """Its Postgres keeps so little WAL for a slot that a few segments invalidate one."""
    usual = Postgres._settings
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Postgres, "_settings", lambda self: usual(self) | {"max_slot_wal_keep_size": "64MB"})
        async with open_site(own=["postgres"]) as site:
            yield site


async def ask_connect(site, method, path):
    url = f"{site.services['FANLINE_CONNECT_URL']}/connectors/{site.name}/{path}"
    async with site.http.request(method, url, json={}) as response:
        assert response.ok, await response.text()


async def stop_connector(site):
    await ask_connect(site, "PUT", "stop")
    await until_unread(site, 60)


async def assert_init_mends(site, missed, complaint="slot is gone"):
    await assert_wait_fails(site, complaint)
    assert missed not in await site.stored(PROBE_READER)
    result = await site.fanline("init")
    assert result.code == 0, result.err
    await delivery(site, "init")


async def test_killed_and_restarted_with_processes_started_and_stopped_meanwhile(site):
    server, started = await site.start_server(), time.monotonic()
    async with drill(site) as traffic:
        await asyncio.to_thread(site.stack.kill, "postgres")
        late_server = site.spawn("serve", "--port", "0")
        late, stopped = await site.adopt_worker(site.spawn("worker", "deliver")), site.spawn("worker")
        await eventually(lambda: looking.complains_of(site, site.workers[0], "Postgres"))
        for _ in range(100):
            async with site.http.get(f"{server.url}/v1/users/1/feed") as response:
                assert (response.status, response.headers["Retry-After"]) == (503, "1")
        await stopped.until_logged("waiting for a service")
        assert await stopped.stop() == 0
        await asyncio.to_thread(site.stack.start, "postgres")
        await delivery(site, "Postgres came back")
        await eventually(lambda: looking.is_ready(site, late))
    assert traffic.counts["refused"]
    for url in (server.url, (await late_server.until_logged("serving feeds"))["url"]):
        async with site.http.get(f"{url}/v1/users/1/feed") as response:
            assert response.status == 200
    for process in site.processes:
        looking.assert_quiet(process, time.monotonic() - started)
    assert [await each.stop() for each in (server, late_server, site.workers.pop())] == [0, 0, 0]


async def test_a_statement_can_be_given_up_while_it_hangs(site):
    """A worker's stop and its rebalances rest on this. The postmaster is what confirms a cancellation."""
    postmaster = psutil.Process(site.stack.pids()["postgres"])
    is_running = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with closing(await Database.open(site.url, size=1, timeout=60)) as db:
        statement = asyncio.ensure_future(db.value("SELECT pg_sleep(60)"))
        await eventually(lambda: site.db.fetchval(is_running))
        postmaster.suspend()
        try:
            statement.cancel()
            await eventually(statement.done)
        finally:
            postmaster.resume()
        assert statement.cancelled()
        assert await db.value("SELECT 1") == 1


async def test_a_failed_task_is_restarted(site):
    """Debezium gives up for good when its publication is missing. Nothing may be written meanwhile."""

    async def has_failed():
        return (await Connect(site.settings).status()).state == "FAILED"

    await site.stop_workers()
    await stop_connector(site)
    await site.db.execute(f"ALTER PUBLICATION {site.name} RENAME TO aside")
    await ask_connect(site, "PUT", "resume")
    await eventually(has_failed, 60)
    await site.db.execute(f"ALTER PUBLICATION aside RENAME TO {site.name}")
    await (await site.start_worker()).until_logged("restarting the connector")
    async with drill(site, seed=1):
        await delivery(site, "the cause of a failed task was removed")


async def test_a_dropped_publication_needs_only_init(site):
    async with drill(site, seed=6):
        await site.db.execute(f"DROP PUBLICATION {site.name}")
        (missed,) = await site.post(PROBE_AUTHOR)
        await assert_init_mends(site, missed, "the publication does not exist")


async def test_a_connector_that_restarts_under_watch_costs_no_rebuild(site):
    epoch = await site.epoch()
    async with drill(site, seed=2):
        reader = (await site.capture.slot()).reader
        await stop_connector(site)
        await ask_connect(site, "PUT", "resume")

        async def is_read_again():
            return await site.db.fetchval(f"SELECT slot_reader FROM {site.name}.state") != reader

        await eventually(is_read_again, 60)
    assert await site.epoch() == epoch


async def test_a_dropped_slot_needs_only_init(site):
    async with drill(site, seed=3):
        await stop_connector(site)
        await release_slot(site.postgres.db, site.name)
        (missed,) = await site.post(PROBE_AUTHOR)
        await assert_init_mends(site, missed)


async def test_an_invalidated_slot_needs_only_init(site):
    async def is_lost():
        await site.db.execute("SELECT pg_logical_emit_message(false, 'filler', ''); SELECT pg_switch_wal()")
        await site.db.execute("CHECKPOINT")
        return (await site.capture.slot()).lost

    async with drill(site, seed=4):
        await stop_connector(site)
        (missed,) = await site.post(PROBE_AUTHOR)
        await eventually(is_lost, 90)
        await assert_init_mends(site, missed)


async def test_a_slot_made_again_while_no_worker_watched_leaves_no_hole(site):
    """The connector forgets its offsets too, so that nothing fails and nothing says that changes were skipped."""
    await site.stop_workers()
    await Connect(site.settings).stop_and_delete_offsets()
    await release_slot(site.postgres.db, site.name)
    (missed,) = await site.post(PROBE_AUTHOR)
    await ask_connect(site, "PUT", "resume")
    await eventually(
        lambda: site.db.fetchval("SELECT active AND confirmed_flush_lsn > '0/0' FROM pg_replication_slots"), 60
    )
    async with drill(site, seed=5):
        await site.start_worker()
        await site.wait()
        assert missed not in await site.stored(PROBE_READER)
    assert missed in await site.stored(PROBE_READER)
