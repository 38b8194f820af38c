"""`fanline serve` as processes that are killed and stopped."""

import asyncio
import re

import psutil
import pytest

from tests.integration.api.live import listening
from tests.support.waiting import eventually

WAITING = """SELECT DISTINCT true FROM pg_locks l JOIN pg_database d ON d.oid = l.database
             WHERE d.datname = current_database() AND l.relation = 'mutes'::regclass AND NOT l.granted"""


@pytest.fixture
async def server(shared):
    server = await shared.start_server("--processes", "2")
    await eventually(lambda: len(server.logged("serving feeds")) == 2)
    server.readers = [each for each in psutil.Process(server.pid).children() if "spawn_main" in str(each.cmdline())]
    yield server
    server.kill()


def holder_of(listener, processes):
    port = listener.response.connection.transport.get_extra_info("sockname")[1]
    (holder,) = [each for each in processes if any(c.raddr and c.raddr.port == port for c in each.net_connections())]
    return holder


async def open_streams(site, server):
    async with site.http.get(f"{server.url}/metrics") as response:
        return re.search("^fanline_streams (.*)", await response.text(), re.MULTILINE)[1]


async def test_a_stream_resumes_on_another_process_when_its_own_is_killed(shared, server):
    await shared.follow(1600, 1601)
    async with listening(shared, server.url, 1600) as live:
        (seen,) = await shared.post(1601)
        assert await live.take(1) == [("post", seen)]
        assert await open_streams(shared, server) == "1.0"
        holder_of(live, server.readers).kill()
    await eventually(lambda: len(server.logged("serving feeds")) == 3)
    (missed,) = await shared.post(1601)
    await shared.db.execute("DELETE FROM posts WHERE id = $1", int(seen))
    await shared.wait()
    async with listening(shared, server.url, 1600, live.last_id) as live:
        assert sorted(await live.take(2)) == [("post", missed), ("removed", seen)]
        assert await open_streams(shared, server) == "1.0"
        assert await server.stop() == 0
        assert (await live.response.content.read()).count(b"event:") == 0


async def test_a_read_in_flight_is_answered_however_often_the_server_is_signalled(shared):
    """Under Ctrl-C or systemd, each reader process hears it from the group and again from its supervisor."""
    server = await shared.start_server()
    await shared.follow(1610, 1611)
    (post,) = await shared.post(1611)
    await shared.wait()
    async with shared.db.acquire() as connection, connection.transaction():
        await connection.execute("LOCK mutes")
        reading = asyncio.ensure_future(shared.http.get(f"{server.url}/v1/users/1610/feed"))
        await eventually(lambda: shared.db.fetchval(WAITING))
        for _ in range(10):
            server.popen.terminate()
            await asyncio.wait([reading], timeout=0.05)
    assert [item["id"] for item in (await (await reading).json())["items"]] == [post]
    assert await server.exit_code() == 0
