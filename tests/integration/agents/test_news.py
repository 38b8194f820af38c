"""Changes at the edge of what is news, and of what cleanup must do."""

import json

from pipeline.stores.redis.keys import Kind
from tests.support.waiting import eventually


async def test_a_fast_clock_loses_no_announcement_and_a_scheduled_post_waits(site):
    insert = "INSERT INTO posts (author_id, created_at) VALUES ($1, now() + $2 * interval '1 ms') RETURNING id::text"
    hasty = [await site.db.fetchval(insert, author, 450) for author in (2, 9)]
    await site.db.fetchval(insert, 3, 50_000)
    await site.db.execute("SELECT pg_sleep(0.45)")
    await site.wait()
    published = [event["post_id"] for event in await site.events("post.published")]
    assert sorted(published[1:]) == sorted(hasty)
    assert [(event["post_id"], event["user_ids"]) for event in await site.events("feed.added")] == [(hasty[0], ["1"])]


async def test_moving_a_private_post_announces_nothing(site):
    private = await site.db.fetchval("INSERT INTO posts (author_id, is_private) VALUES (2, true) RETURNING id")
    (public,) = await site.post(2)
    await site.db.execute("UPDATE posts SET created_at = created_at - interval '1 h' WHERE id = $1", private)
    await site.db.execute("UPDATE posts SET is_private = true WHERE id = $1", int(public))
    await site.wait()
    assert [event["post_id"] for event in await site.events("post.removed")] == [public]


async def test_a_wipe_is_swept_and_an_open_transaction_does_not_hold_up_a_lone_tombstone(site):
    await site.post(2, 14)
    await site.wait()
    assert len(await site.stored(1)) == 14
    async with site.db.acquire() as connection, connection.transaction():
        await connection.execute("INSERT INTO users (id) VALUES (5000)")
        await site.produce("cdc.public.posts", (json.dumps({"id": 777}).encode(), None))
        await site.db.execute("DELETE FROM posts WHERE author_id = 2")

        async def all_are_removed():
            return len(await site.events("post.removed")) == 15

        await eventually(all_are_removed)
    await site.wait()
    assert await site.redis.llen(site.key(1, Kind.FEED)) == 1
