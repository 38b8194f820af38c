"""A row change that no Kafka record can hold, and the runbook's way past it."""

from contextlib import suppress

import asyncpg

from pipeline.stores.kafka.client import MAX_RECORD_BYTES
from tests.support.waiting import eventually


async def test_a_change_past_the_limit_is_named_and_a_new_slot_passes_it_without_losing_a_post(new_site):
    """A worker restarts a failed connector every few seconds, so none runs until the slot is new."""
    site = await new_site(workers=0, config="[mapping.posts]\ncandidate = \"p.body <> ''\"")
    await site.follow(1, 2)
    await site.assert_exact(1)
    await site.db.execute("INSERT INTO posts (author_id, body) VALUES (2, repeat('x', $1))", MAX_RECORD_BYTES)
    await site.post(2)

    async def is_named():
        return "RecordTooLargeException" in (await site.fanline("status")).out

    async def is_dropped():
        with suppress(asyncpg.ObjectInUseError):
            return await site.db.execute("SELECT pg_drop_replication_slot($1)", site.name)

    await eventually(is_named, 90)
    await eventually(is_dropped, 60)
    await site.init()
    await site.start_worker()
    await site.post(2)
    await site.settle()
    await site.assert_exact(1)
    assert len(await site.stored(1)) == 3
