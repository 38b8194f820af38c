"""Values that no Kafka record can hold. Text is truncated on its way, and an array needs the runbook."""

from contextlib import suppress

import asyncpg

from pipeline.stores.kafka.client import MAX_RECORD_BYTES
from tests.support.starter_sites import STARTER
from tests.support.waiting import eventually


async def test_text_of_any_length_is_captured_and_its_edits_are_noticed(new_site):
    """The values differ only past the point of truncation, which falls in the middle of an emoji."""
    schema = f"{STARTER}; ALTER TABLE posts ADD meta jsonb, ADD picture bytea"
    rule = "p.body NOT LIKE '%hidden' AND p.meta IS DISTINCT FROM '1' AND p.picture IS DISTINCT FROM 'x'"
    site = await new_site(schema=schema, config=f'[mapping.posts]\ncandidate = "{rule}"')
    await site.follow(1, 2)
    await site.assert_exact(1)
    epoch = await site.epoch()
    post = await site.db.fetchval(
        """INSERT INTO posts (author_id, body, meta, picture)
           VALUES (2, 'x' || repeat('😀', $1 / 4) || 'hidden', to_jsonb(repeat('x', $1)), repeat('x', $1)::bytea)
           RETURNING id::text""",
        MAX_RECORD_BYTES,
    )
    await site.wait()
    assert await site.stored(1) == []
    await site.db.execute("UPDATE posts SET body = body || '?'")
    await site.wait()
    assert (await site.stored(1), await site.epoch()) == ([post], epoch)
    assert [event["post_id"] for event in await site.events("post.published")] == [post]


async def test_a_change_past_the_limit_is_named_and_a_new_slot_passes_it_without_losing_a_post(new_site):
    """A worker restarts a failed connector every few seconds, so none runs until the slot is new."""
    schema = f"{STARTER}; ALTER TABLE posts ADD tags text[]"
    site = await new_site(schema=schema, workers=0, config="[mapping.posts]\ncandidate = 'p.tags IS NULL OR p.id > 0'")
    await site.follow(1, 2)
    await site.assert_exact(1)
    await site.db.execute("INSERT INTO posts (author_id, tags) VALUES (2, ARRAY[repeat('x', $1)])", MAX_RECORD_BYTES)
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
