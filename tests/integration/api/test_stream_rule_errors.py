"""A rule that raises an error on one row hides only that row from live feeds. The tests emit the events."""

import pytest

from schemas.events import PostPublished
from tests.integration.api.live import listening, send, serving
from tests.integration.stages.isolation.test_rule_errors import CASES, CONFIG, SCHEMA
from tests.support.site import Site


@pytest.fixture(scope="module")
async def site(stack, tmp_path_factory):
    site = Site(stack.env(), tmp_path_factory.mktemp("rules"), config=CONFIG)
    try:
        await site.create(SCHEMA)
        await site.init()
        async with serving(site.reader) as site.api:
            yield site
    finally:
        await site.close()


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[3]}")
async def test_only_the_row_is_hidden_from_open_and_resumed_streams(site, case):
    _, table, column, value, where, others_see_it = case
    reader, other, author, ordinary = (1000 * (CASES.index(case) + 1) + n for n in range(1, 5))
    for followed in (author, ordinary):
        await site.follow([reader, other], followed)
    await site.db.execute(
        f"INSERT INTO blocks VALUES ({author}, {reader}); INSERT INTO mutes VALUES ({reader}, {author})"
    )
    async with listening(site, site.api, reader) as live, listening(site, site.api, other) as others:
        await live.frame()
        since = live.last_id
        (post,), (later,) = await site.post(author), await site.post(ordinary)
        where = where.format(post=post, reader=reader, author=author)
        await site.db.execute(f"UPDATE {table} SET {column} = '{value}' WHERE {where}")
        await send(site, PostPublished(post, str(author), None, "pushed"))
        await send(site, PostPublished(later, str(ordinary), None, "pushed"))
        assert await live.take(1) == [("post", later)]
        expected = [("post", post)] * others_see_it + [("post", later)]
        assert sorted(await others.take(len(expected))) == sorted(expected)
        (last,) = await site.post(ordinary)
        await send(site, PostPublished(last, str(ordinary), None, "pushed"))
        assert await live.take(1) == await others.take(1) == [("post", last)]
    async with listening(site, site.api, reader, since) as resumed:
        assert sorted(await resumed.take(2)) == sorted([("post", later), ("post", last)])
