import pytest

from pipeline.ops import controls
from pipeline.ops.explain import explain
from tests.integration.ops.oncall.helpers import (
    hold_back,
    lose,
    paused,
    printed,
    refusing_address,
    report,
    unlist,
    until_exact,
)
from tests.support.waiting import eventually

HIDING = [
    ("UPDATE posts SET is_private = true WHERE id = {post}", "NOT p.is_private"),
    ("UPDATE posts SET created_at = 'infinity' WHERE id = {post}", "in the future"),
    ("UPDATE users SET suspended_at = now() WHERE id = {author}", "u.suspended_at IS NULL"),
    ("DELETE FROM follows WHERE followee_id = {author}", "does not follow"),
    ("INSERT INTO blocks VALUES ({reader}, {author})", "the reader blocks the author"),
    ("INSERT INTO blocks VALUES ({author}, {reader})", "the author blocks the reader"),
    ("INSERT INTO mutes VALUES ({reader}, {author})", "the reader mutes the author"),
    ("DELETE FROM posts WHERE id = {post}", "no such post"),
]


@pytest.mark.parametrize(("statement", "rule"), HIDING)
async def test_it_names_the_one_rule_that_hides_a_post(site, statement, rule):
    reader = 2 * HIDING.index((statement, rule)) + 1
    await site.follow(reader, reader + 1)
    (post,) = await site.post(reader + 1)
    await site.db.execute(statement.format(post=post, reader=reader, author=reader + 1))
    found = await explain(site.settings, site.postgres, site.cache, str(reader), post)
    assert (found.verdict, [rule in each for each in found.hidden_by]) == ("hidden", [True])
    assert await site.expected(reader) == []
    assert await site.stored(reader) is None


async def test_it_tells_the_route_and_the_place_and_what_is_missing(site, cast):
    (pushed,), (pulled,) = await site.post(cast.author), await site.post(cast.star)
    await site.wait()
    found = await report(site, "explain", cast.reader, pushed)
    assert [hop["stage"] for hop in found["route"]] == ["posts", "route", "deliver"]
    assert (found["verdict"], found["author"]["mode"], found["storage"]["feed"]) == ("shown", "push", "holds it")
    text = await printed(site, "explain", cast.reader, pulled)
    assert all(part in text for part in (f"Post {pulled} is in", "Lane celebrity", "holds it; merged"))
    await lose(site, cast.reader, pushed)
    await unlist(site, cast.reader, cast.star)
    assert (await explain(site.settings, site.postgres, site.cache, str(cast.reader), pulled)).verdict == "missing"
    advice = f"rebuild {cast.reader} --execute"
    assert advice in await printed(site, "explain", cast.reader, pushed, code=1)
    await printed(site, *advice.split())
    await until_exact(site, cast.reader)


async def test_a_post_in_a_lane_is_in_flight(site, cast):
    async with paused(site, "posts"):
        post = await hold_back(site, "posts", cast.author)
        found = await explain(site.settings, site.postgres, site.cache, str(cast.reader), post)
    assert (found.verdict, [hop.stage for hop in found.route if hop.waiting]) == ("in flight", ["posts"])


async def test_it_needs_only_postgres_and_refuses_bad_ids(site):
    await site.follow(50, 51)
    (post,) = await site.post(51)
    with refusing_address() as address:
        down = {"FANLINE_REDIS_URL": f"redis://{address}", "FANLINE_KAFKA_BROKERS": address}
        found = await report(site, "explain", 50, post, **down)
    assert (found["verdict"], len(found["unchecked"])) == ("shown", 2)
    assert "post id must be" in (await report(site, "explain", 50, "1 OR true", code=2))["error"]


async def test_a_post_that_waits_for_a_follow_or_a_change_of_mode_is_in_flight(site, cast):
    async def state_of(post):
        found = await explain(site.settings, site.postgres, site.cache, str(cast.reader), post)
        return found.verdict, [hop.stage for hop in found.route if hop.waiting]

    async def until_waiting(post, stage):
        async def is_waiting():
            return await state_of(post) == ("in flight", [stage])

        await eventually(is_waiting)

    stranger, rising = cast.reader + 50, cast.reader + 51
    await site.add_users([stranger])
    await site.follow(cast.reader, rising)
    (old,), (lost,) = await site.post(stranger), await site.post(cast.author)
    await site.wait()
    await site.stop_workers()
    await lose(site, cast.reader, lost)
    await site.follow(cast.reader, stranger)
    await controls.pin(site.settings, site.postgres, str(rising), pulled=True)
    (pulled,) = await site.post(rising)
    async with paused(site, "backfill"):
        async with paused(site, "follows"):
            await site.start_worker()
            await until_waiting(old, "follows")
            await until_waiting(pulled, "follows")
            assert await state_of(lost) == ("missing", [])
        await until_waiting(pulled, "backfill")
    await controls.unpin(site.settings, site.postgres, str(rising))
    await printed(site, "rebuild", cast.reader, "--execute")
