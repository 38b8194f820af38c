"""Pages are bounded in bytes, so large posts make short pages instead of a large reader."""

import asyncio
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from pipeline.api.responses import MAX_UNSENT_BYTES
from pipeline.stores.postgres.hydration import MAX_PAGE_BYTES
from tests.support.site import Site
from tests.support.starter_sites import STARTER

SIZE = 400_000
READER, STRANGER, HUGE_READER = 1, 3, 5


@pytest.fixture(scope="module")
async def site(stack, tmp_path_factory):
    """READER has a small post and then 15 of SIZE bytes. HUGE_READER has 200 older ones of 1 MB."""
    site = Site(stack.env(), tmp_path_factory.mktemp("large"), feed_cap=256)
    rows = f"""
        INSERT INTO users SELECT generate_series(1, 6);
        INSERT INTO follows VALUES ({READER}, 2), ({HUGE_READER}, 6);
        INSERT INTO posts (author_id, body, created_at)
            SELECT 6, repeat('x', 1000000), now() - interval '1 year' FROM generate_series(1, 200);
        INSERT INTO posts (author_id, body) VALUES (2, 'small');
        INSERT INTO posts (author_id, body) SELECT 2, repeat('x', {SIZE}) FROM generate_series(1, 15);"""
    try:
        await site.create(STARTER + rows)
        await site.init()
        yield site
    finally:
        await site.close()


async def read_all(read, first, **options):
    pages = [first]
    while cursor := pages[-1].next_cursor:
        pages.append(await read(READER, limit=200, cursor=cursor, **options))
    return [item["id"] for page in pages for item in page.items], [sum(map(len, page.rows)) for page in pages]


@pytest.mark.parametrize("order", ["newest", "ranked"])
@pytest.mark.parametrize("is_refresh", [False, True])
async def test_short_pages_bring_every_post_once(site, order, is_refresh):
    read, expected, newest_cursor = site.reader.read, await site.expected(READER), None
    if is_refresh:
        await site.db.execute("UPDATE posts SET deleted_at = now() WHERE author_id = 2 AND body <> 'small'")
        newest_cursor, expected = (await read(READER)).newest_cursor, expected[:-1]
        await site.db.execute("UPDATE posts SET deleted_at = NULL WHERE author_id = 2")
        await site.redis.delete(site.key(READER))
    posts, sizes = await read_all(
        read, await read(READER, limit=200, order=order, newer_than=newest_cursor), order=order
    )
    assert sorted(posts) == sorted(expected) and max(sizes) < MAX_PAGE_BYTES + SIZE + 1000


async def test_candidates_come_in_short_pages(site):
    posts, sizes = await read_all(site.reader.candidates, await site.reader.candidates(READER, limit=200))
    assert posts == await site.expected(READER) and max(sizes) < 4 * MAX_PAGE_BYTES + SIZE + 1000 < sum(sizes)


async def test_suggestions_stop_at_the_bound(site):
    page = await site.reader.read(STRANGER, limit=200, suggest=True)
    assert page.rows and sum(map(len, page.rows[:-1])) < MAX_PAGE_BYTES


async def test_ids_alone_fill_a_page(site):
    assert len((await site.reader.read(HUGE_READER, limit=200, ids_only=True)).rows) == 200


async def test_a_server_stays_small_while_clients_read_huge_posts_or_never_read(site):
    async def read(order):
        for _ in range(4):
            async with site.http.get(f"{server.url}{path}&order={order}") as response:
                page = await response.json()
            assert 0 < len(page["items"]) <= 2 and page["next_cursor"]

    server, path = await site.start_server(), f"/v1/users/{HUGE_READER}/feed?limit=200"
    address, idle = urlsplit(server.url), []
    try:
        for _ in range(MAX_UNSENT_BYTES // 10**6):
            replies, requests = await asyncio.open_connection(address.hostname, address.port)
            idle.append(requests)
            requests.write(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
            assert b"200" in await replies.readline()
        await asyncio.gather(read("newest"), read("ranked"))
    finally:
        for requests in idle:
            requests.close()
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
    assert int(peak_kb) < 400_000
