from pipeline.stores.redis.keys import Kind
from tests.integration.ops.oncall.helpers import lose, printed, report, until_exact
from tests.support.waiting import eventually


async def test_a_users_feed_and_timelines_are_rebuilt_only_on_execute(site, cast):
    (pushed,), (pulled,) = await site.post(cast.author), await site.post(cast.star)
    await site.wait()
    await lose(site, cast.reader, pushed)
    await lose(site, cast.star, pulled, Kind.TIMELINE)
    assert "Add --execute" in await printed(site, "rebuild", cast.reader)
    assert "no user 999," in (await report(site, "rebuild", cast.reader, 999, "--execute", code=1))["error"]
    assert await site.stored(cast.reader) == []
    done = await report(site, "rebuild", cast.reader, "--execute")
    assert (done["feeds"], done["timelines"], await site.stored(cast.reader)) == (1, 1, [pushed])
    await until_exact(site, cast.reader)


async def test_a_list_is_checked_whole_and_then_warmed_at_its_rate(site, cast, tmp_path):
    users, path = range(cast.reader + 10, cast.reader + 21), tmp_path / "users.txt"
    path.write_text(f"{users[0]}\n\nnobody\n")
    assert "line 3" in (await report(site, "rebuild", "--file", path, "--execute", code=2))["error"]
    assert await site.stored(users[0]) is None
    path.write_text("".join(f"{user}\r\n" for user in users))
    slow = site.spawn("rebuild", "--file", str(path), "--rate", "1", "--execute")

    async def warmed():
        return await site.stored(users[1]) is not None

    await eventually(warmed)
    assert await slow.stop() == 1
    assert "of 11 feeds" in slow.log
    assert await site.stored(users[-1]) is None
    assert (await site.reader.read(users[0])).source == "cache"


async def test_a_sample_warms_followers_who_never_read(site, cast):
    followers = [row[0] for row in await site.db.fetch("SELECT DISTINCT follower_id FROM follows")]
    assert (await report(site, "rebuild", "--sample", 5))["users"] == 5
    assert (await report(site, "rebuild", "--sample", 10_000, "--rate", 5000, "--execute"))["feeds"] == len(followers)
    assert (await site.reader.read(cast.reader + 20)).source == "cache"


async def test_all_raises_the_epoch_only_on_execute(site, cast):
    epoch = await site.epoch()
    await report(site, "rebuild", "--all")
    await report(site, "rebuild", "--all", cast.reader, "--execute", code=2)
    assert await site.epoch() == epoch
    assert (await report(site, "rebuild", "--all", "--execute"))["epoch"] == await site.epoch() > epoch
    assert (await site.reader.read(cast.reader)).source == "rebuilt"
