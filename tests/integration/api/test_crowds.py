"""A million followers, thousands of connections, and clients that do not read. The tests emit the events."""

import asyncio
import json
import re
import resource
import socket
from importlib.resources import files
from urllib.parse import urlsplit

import pytest

from pipeline import metrics
from pipeline.api import stream as route
from pipeline.api.pages import audience_page
from pipeline.concurrency import for_each
from pipeline.errors import Unavailable
from pipeline.reader.live import hub
from pipeline.stores.kafka import tail
from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.names import TopicSpec
from pipeline.stores.kafka.provision import create_topics
from schemas.events import PostPublished
from tests.integration.api.live import listening, send, serving
from tests.support.site import Site
from tests.support.waiting import eventually

FOLLOWERS, CONNECTIONS = 1_000_000, 5000
STARTER = (files("pipeline.stores.postgres") / "starter.sql").read_text()
CROWD = f"""{re.sub("REFERENCES public.users ON DELETE CASCADE", "", STARTER)}
    INSERT INTO users (id) VALUES (1), (2), (3);
    INSERT INTO follows SELECT n, 1 FROM generate_series(10, {FOLLOWERS + 9}) n;
    INSERT INTO follows VALUES (4, 2), (5, 3);
    INSERT INTO blocks SELECT n, 1 FROM generate_series(20, {FOLLOWERS}, 20) n;"""


@pytest.fixture(scope="module")
async def crowd(stack, tmp_path_factory):
    """Author 1 has the million, and every twentieth blocks them. 4 follows 2, and 5 follows 3."""
    site = Site(stack.env(), tmp_path_factory.mktemp("crowd"))
    try:
        await site.create(CROWD)
        await site.db.execute("VACUUM ANALYZE")
        await site.init()
        yield site
    finally:
        await site.close()


async def publish(site, author, count=1):
    posts = await site.post(author, count)
    await send(site, *(PostPublished(post, str(author), None, "pushed") for post in posts))
    return posts


async def connect(url, user, sock=None):
    address = urlsplit(url)
    where = {"sock": sock} if sock else {"host": address.hostname, "port": address.port}
    reader, writer = await asyncio.open_connection(**where)
    writer.write(f"GET /v1/users/{user}/feed/stream HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    assert b" 200 " in await reader.readline()
    await reader.readuntil(b"keep-alive\n")
    return reader, writer


def dropped():
    return metrics.REGISTRY.get_sample_value("fanline_streams_dropped_total")


async def test_every_page_of_a_million_followers_reads_as_little(crowd, monkeypatch):
    (post,) = await crowd.post(1)
    rows, buffers = crowd.postgres.db.rows, []

    async def explained(sql, *args, **values):
        plan = json.loads((await rows(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}", *args, **values))[0][0])[0][
            "Plan"
        ]
        buffers[-1] += plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]
        return await rows(sql, *args, **values)

    monkeypatch.setattr(crowd.postgres.db, "rows", explained)
    for first in (10, FOLLOWERS // 2, FOLLOWERS - 1000):
        buffers.append(0)
        users, rest = await audience_page(crowd.postgres.queries, int(post), first, 1000)
        assert (users, rest) == ([n for n in range(first, first + 1000) if n % 20], first + 1000)
    assert 0 < min(buffers) <= max(buffers) < 50  # the follows alone fill over 5,000


async def test_one_process_holds_thousands_of_idle_streams_reaches_them_all_and_stops(crowd):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))  # the usual limit, which the server must raise
    try:
        server = await crowd.start_server()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (2 * CONNECTIONS, hard))
    clients, started = {}, await crowd.db.fetchval("SELECT now()")

    async def join(user):
        clients[user] = await connect(server.url, user)

    try:
        await for_each(range(10, 10 + CONNECTIONS), join, 200)
        asked_since = """SELECT count(*) FROM pg_stat_activity WHERE query_start > $1
                         AND datname = current_database() AND application_name = 'fanline' AND query ~ 'follows'"""
        all_open = await crowd.db.fetchval("SELECT now()")
        assert await crowd.db.fetchval(asked_since, started)
        await asyncio.sleep(1.5)
        assert not await crowd.db.fetchval(asked_since, all_open)
        async with crowd.http.get(f"{server.url}/metrics") as response:
            assert f"fanline_streams {CONNECTIONS}.0" in await response.text()
        (post,) = await publish(crowd, 1)
        for user, (reader, _) in clients.items():
            if user % 20:
                await reader.readuntil(f'event: post\ndata: {{"id":"{post}"'.encode())
        assert await server.stop() == 0
        for reader, _ in clients.values():
            rest = await reader.read()
            assert b"event:" not in rest
            assert rest.endswith(b"0\r\n\r\n"), "the stream was cut off at the end of the grace period, not ended"
    finally:
        for _, writer in clients.values():
            writer.close()


@pytest.mark.parametrize("bound", ["time", "backlog"])
async def test_a_client_that_does_not_read_is_dropped_and_holds_up_nobody(crowd, monkeypatch, bound):
    monkeypatch.setattr(*{"time": (route, "WRITE_SECONDS", 1), "backlog": (hub, "MAX_WAITING", 30)}[bound])
    before = dropped()
    async with serving(crowd.reader) as url, listening(crowd, url, 4, fields="ids") as other:
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.connect(("127.0.0.1", urlsplit(url).port))
        reader, writer = await connect(url, 4, sock)

        async def post_until_dropped():
            posts = await crowd.db.fetch(
                "INSERT INTO posts (author_id, body) SELECT 2, repeat('x', 200000) FROM generate_series(1, 20) "
                "RETURNING id::text"
            )
            await send(crowd, *(PostPublished(post, "2", None, "pushed") for (post,) in posts))
            assert await other.take(20) == [("post", post) for (post,) in posts]
            return dropped() > before

        await eventually(post_until_dropped, every=0.3)
        assert dropped() == before + 1
        await asyncio.wait_for(asyncio.gather(reader.read(), return_exceptions=True), 30)
        writer.close()


async def test_a_full_server_refuses_streams_and_takes_them_again_when_a_client_leaves(crowd, monkeypatch):
    monkeypatch.setattr(route, "MAX_STREAMS", 1)
    monkeypatch.setattr(route, "KEEP_ALIVE_SECONDS", 0.05)

    async def status(path):
        async with crowd.http.get(f"{url}/v1/users/5/{path}") as response:
            return response.status

    async def has_room():
        return await status("feed/stream") == 200

    async with serving(crowd.reader) as url:
        async with listening(crowd, url, 5):
            assert (await status("feed/stream"), await status("feed")) == (503, 200)
        await eventually(has_room)


async def test_a_stream_waits_out_a_failing_database(crowd, monkeypatch):
    rows, failed = crowd.postgres.db.rows, asyncio.Event()

    async def watched(sql, *args, **values):
        try:
            return await rows(sql, *args, **values)
        except Unavailable:
            failed.set()
            raise

    monkeypatch.setattr(crowd.postgres.db, "rows", watched)
    async with serving(crowd.reader) as url, listening(crowd, url, 5) as live:
        await crowd.db.execute("ALTER TABLE mutes RENAME TO away")
        (post,) = await publish(crowd, 3)
        await eventually(failed.is_set)
        await crowd.db.execute("ALTER TABLE away RENAME TO mutes")
        assert await live.take(1) == [("post", post)]


async def test_a_stream_follows_partitions_that_are_added(crowd, monkeypatch):
    options = tail.client_options(crowd.settings) | {"metadata_max_age_ms": 100}
    monkeypatch.setattr(tail, "client_options", lambda settings: options)
    monkeypatch.setattr(tail, "_POLL_MS", 100)

    async def reaches_a_new_partition():
        await crowd.produce("feed-updates", (b"3", b""))
        return (await crowd.records("feed-updates"))[-1].partition > 1

    async with serving(crowd.reader) as url, listening(crowd, url, 5) as live:
        async with open_broker(crowd.settings) as broker:
            await create_topics(broker, [TopicSpec(f"{crowd.name}.feed-updates", 5, {})])
        await eventually(reaches_a_new_partition)
        (post,) = await publish(crowd, 3)
        assert await live.take(1) == [("post", post)]
