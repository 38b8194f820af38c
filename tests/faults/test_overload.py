"""Ten times the usual reads on a Redis that is cold, down or frozen: Postgres's load stays within the budget."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from tests.faults.traffic import assert_recovered
from tests.support.waiting import eventually

BUDGET = 2
USUAL_READS = 10  # in flight
CROWD = range(1000, 1000 + 10 * USUAL_READS)

_WAITING = """SELECT count(*) FROM pg_stat_activity
              WHERE datname = current_database() AND wait_event_type = 'Lock' AND application_name = 'fanline'"""


@pytest.fixture(scope="module")
async def site(open_site):
    async with open_site(own=["redis"], database_budget=BUDGET) as site:
        await site.follow(CROWD, 40)
        await site.post(40, 3)
        await site.settle()
        site.server = await site.start_server()
        # A site's processes are patient with Redis. For an outage, this one keeps the reader's own timeout.
        site.usual_server = await site.start_server(FANLINE_REDIS_URL=site.services["FANLINE_REDIS_URL"])
        yield site


async def read(site, user):
    """The page's source, or `refused`."""
    async with site.http.get(f"{site.server.url}/v1/users/{user}/feed") as response:
        if response.status == 503:
            assert int(response.headers["Retry-After"]) >= 1
            return "refused"
        page = await response.json()
    assert [item["author_id"] for item in page["items"]] == ["40"] * 3
    return page["source"]


async def storm(site):
    return Counter(await asyncio.gather(*(read(site, user) for user in CROWD)))


@asynccontextmanager
async def slow_postgres(site):
    """Holds every rebuild and SQL page where it can be counted."""
    async with site.db.acquire() as connection, connection.transaction():
        await connection.execute("LOCK follows")
        yield


@asynccontextmanager
async def cold(site):
    await site.redis.flushall()
    yield "rebuilt"


@asynccontextmanager
async def down(site):
    site.stack.kill("redis")
    try:
        yield "database"
    finally:
        await asyncio.to_thread(site.stack.start, "redis")


@asynccontextmanager
async def frozen(site):
    pid = site.stack.pids()["redis"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield "database"
    finally:
        os.kill(pid, signal.SIGCONT)


async def test_outdated_feeds_are_served_stale_while_the_budget_is_spent(site):
    await eventually(lambda: is_all(site, "cache"), 60)
    await site.postgres.state.raise_epoch("a drill")
    async with site.db.acquire() as connection, connection.transaction():
        await connection.execute(f"LOCK {site.name}.modes")  # which a rebuild reads, and a cached page does not
        reads = [asyncio.ensure_future(read(site, user)) for user in CROWD]
        await eventually(lambda: sum(not each.done() for each in reads) <= BUDGET)
    assert Counter(await asyncio.gather(*reads)) == {"stale": len(CROWD) - BUDGET, "rebuilt": BUDGET}
    await eventually(lambda: is_all(site, "cache"), 60)


async def is_all(site, source):
    return (await storm(site)).keys() == {source}


@pytest.mark.parametrize("fault", [cold, down, frozen])
async def test_readers_get_a_page_or_a_503_and_postgres_gets_the_budget(site, fault, monkeypatch):
    async def is_spent():
        return await site.db.fetchval(_WAITING) >= BUDGET

    if fault is not cold:
        monkeypatch.setattr(site, "server", site.usual_server)
    async with fault(site) as source:
        async with slow_postgres(site):
            reads = [asyncio.ensure_future(read(site, user)) for user in CROWD]
            await eventually(lambda: sum(not each.done() for each in reads) <= BUDGET)
            await eventually(is_spent)
            assert await site.db.fetchval(_WAITING) == BUDGET
        assert Counter(await asyncio.gather(*reads)) == {"refused": len(CROWD) - BUDGET, source: BUDGET}
        assert (await storm(site))[source]
    await eventually(lambda: is_all(site, "cache"), 60)
    await assert_recovered(site)
