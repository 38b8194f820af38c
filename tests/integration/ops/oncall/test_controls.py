import pytest

from tests.integration.ops.oncall.helpers import hold_back, printed, report, until_exact
from tests.support.waiting import eventually


async def test_a_pin_holds_either_mode_until_it_is_released(site, cast):
    version = await site.postgres.modes.version()
    assert (await report(site, "pin", cast.author, "pull"))["pinned"]
    assert f"fanline unpin {cast.star}" in await printed(site, "pin", cast.star, "push")
    assert await site.postgres.modes.version() != version
    await site.post(cast.author, 2)
    pushed = await site.post(cast.star, 2)
    await site.wait()
    assert await site.stored(cast.reader) == pushed[::-1]
    await until_exact(site, cast.reader)
    for author in (cast.author, cast.star):
        assert not (await report(site, "unpin", author))["pinned"]
        await site.post(author, 2)
    await site.wait()
    assert (await site.is_pulled(cast.author), await site.is_pulled(cast.star)) == (False, True)
    await until_exact(site, cast.reader)


async def test_a_paused_lane_keeps_its_records_and_holds_up_no_other(site, cast):
    async def with_one_backlog():
        """A lane commits a moment after its work."""
        status = await report(site, "status", code=1)
        return sum(bool(lane["backlog"]) for lane in status["lanes"]) == 1 and status

    assert (await report(site, "pause", "celebrity"))["all_paused"] == ["celebrity"]
    try:
        await hold_back(site, "celebrity", cast.star)
        (ordinary,) = await site.post(cast.author)
        assert await eventually(lambda: site.stored(cast.reader)) == [ordinary]
        status = await eventually(with_one_backlog)
        assert status["problems"] == ["`celebrity` is paused. Run `fanline resume celebrity`."]
        assert [lane["stage"] for lane in status["lanes"] if lane["backlog"]] == ["celebrity"]
    finally:
        await printed(site, "resume", "celebrity")
    await site.wait()
    await until_exact(site, cast.reader)


async def test_an_unknown_stage_or_author_is_refused(site):
    assert "`deliver`" in (await report(site, "pause", "delivr", code=2))["error"]
    assert "no user 999999" in (await report(site, "pin", 999_999, "pull", code=1))["error"]


@pytest.mark.parametrize("command", ["resume deliver", "unpin 1", "rebuild --all", "dlq list", "dlq discard"])
async def test_a_command_that_does_not_use_redis_needs_no_address_for_it(site, command):
    result = await site.fanline(*command.split(), FANLINE_REDIS_URL="")
    assert result.code == 0, result.err
