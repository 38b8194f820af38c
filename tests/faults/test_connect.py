"""Kafka Connect's own limits and habits."""

import pytest

from pipeline.capture.connect import Connect
from pipeline.errors import FanlineError
from pipeline.stores.kafka.broker import open_broker
from tests.integration.ops.setup.footprint import connect
from tests.support.starter_sites import STARTER
from tests.support.topics import configure_by_hand, until_configured
from tests.support.waiting import eventually

READS_TAGS = "[mapping.posts]\ncandidate = 'cardinality(p.tags) > 0'"


async def test_a_rule_may_read_a_column_of_megabytes(new_site):
    """Connect's producer and a topic each take one megabyte by default, and a larger change stops all capture."""
    site = await new_site(schema=f"{STARTER}; ALTER TABLE posts ADD tags text[]", config=READS_TAGS)
    await site.follow(1, 2)
    await site.assert_exact(1)

    async def post_a_long_one():
        post = await site.db.fetchval(
            "INSERT INTO posts (author_id, tags) VALUES (2, ARRAY[repeat('x', 3e6::int)]) RETURNING id"
        )
        await site.wait()
        assert str(post) in await site.stored(1)

    await post_a_long_one()
    topic, by_hand = f"{site.name}.cdc.public.posts", {"retention.ms": "9999999999"}
    async with open_broker(site.settings) as broker:
        await configure_by_hand(broker, topic, by_hand)
        await site.init()
        await until_configured(broker, topic, by_hand | {"max.message.bytes": str(16 << 20)})


async def test_an_address_that_is_not_connects_is_named_at_once(new_site):
    site = await new_site(init=False)
    wrong = f"{site.values['connect_url']}/api"
    result = await site.fanline("init", "--starter-schema", "--timeout", 120, FANLINE_CONNECT_URL=wrong)
    assert result.code == 1
    assert "Check FANLINE_CONNECT_URL" in result.err
    with pytest.raises(FanlineError, match="or later"):
        await Connect(site.settings).stop_and_delete_offsets()


async def test_wait_names_the_flush_when_a_slot_is_read_but_not_confirmed(new_site):
    """A paused connector keeps its slot and confirms nothing, like one that is between two flushes."""
    site = await new_site(workers=0)
    await connect(site, "PUT", f"/{site.name}/pause")

    async def says_so():
        try:
            await site.wait(2)
        except FanlineError as error:
            return "offset.flush.interval.ms" in str(error)
        return False

    await eventually(says_so, 60)
