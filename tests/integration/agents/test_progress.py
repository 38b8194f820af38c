"""Workers record how far the pipeline has delivered, and stop on a statement that can never work."""

import pytest

from pipeline.errors import InternalError
from pipeline.stages import processing
from pipeline.stores.postgres.state import IS_BEHIND
from tests.support.starter_sites import handler_of
from tests.support.waiting import assert_wait_fails, eventually


async def test_the_delivery_time_stops_at_a_post_that_waits(site):
    state = f"{site.name}.state"
    await site.db.execute(f"UPDATE {state} SET fresh_until = '-infinity', delivered_at = '-infinity'")
    await eventually(lambda: site.db.fetchval(f"SELECT NOT {IS_BEHIND} FROM {state}"))
    await site.fanline("pause", "deliver")
    await site.workers[0].until_logged("pauses changed")
    (post,) = await site.post(2)
    is_covered = f"SELECT delivered_at > (SELECT created_at FROM posts WHERE id = {post}) FROM {state}"
    await assert_wait_fails(site, "deliver", 0.5)
    assert not await site.db.fetchval(is_covered)
    await site.fanline("resume", "deliver")
    await eventually(lambda: site.db.fetchval(is_covered), 60)


@pytest.mark.parametrize("statement", ["SELEC 1", "SELECT no_such_column FROM posts", "SELECT $1::int"])
async def test_our_own_wrong_statement_is_not_waited_out(new_site, statement, monkeypatch):
    site = await new_site(workers=0)
    monkeypatch.setattr(processing, "_MAX_MISMATCHES", 2)
    handler = handler_of(site, "route")
    monkeypatch.setattr(handler, "decode", lambda record: record)
    monkeypatch.setattr(handler, "handle", lambda items: site.postgres.db.rows(statement))
    with pytest.raises(InternalError, match="bug in Fanline") as raised:
        await processing.process(handler, ["a record"])
    assert raised.value.service == "postgres"
