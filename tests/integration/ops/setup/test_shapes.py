"""One awkward application: odd names, another schema, partitions, small ids, local times and no optional table."""

import pytest

from tests.support.waiting import eventually

SCHEMA = """
CREATE SCHEMA "My App";
CREATE DOMAIN "My App".member AS integer;
CREATE TABLE "My App"."Feed, Items" (
    "Item No." serial, "user" "My App".member NOT NULL, "say ""when""$" timestamp NOT NULL,
    "Text" text DEFAULT 'it''s', views bigint DEFAULT 4611686018427387905, tags text[] DEFAULT '{a,b}',
    meta jsonb DEFAULT '{"n": 1}', "Hidden" boolean NOT NULL DEFAULT false,
    PRIMARY KEY ("Item No.", "say ""when""$")
) PARTITION BY RANGE ("say ""when""$");
CREATE TABLE "My App".old PARTITION OF "My App"."Feed, Items" FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
CREATE TABLE "My App".recent PARTITION OF "My App"."Feed, Items" DEFAULT;
CREATE TABLE "My App"."abonnés" (
    "from" smallint, "to" integer, state text DEFAULT 'accepted', PRIMARY KEY ("from", "to")
) PARTITION BY HASH ("from");
CREATE TABLE even PARTITION OF "My App"."abonnés" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE odd PARTITION OF "My App"."abonnés" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE VIEW items (id, author, at, text, views, tags, meta, hidden) AS TABLE "My App"."Feed, Items";
CREATE VIEW subs (me, author, state) AS TABLE "My App"."abonnés";
"""

CONFIG = """
[mapping]
own_posts = true
users = false
blocks = false
mutes = false

[mapping.posts]
schema = "My App"
table = "Feed, Items"
id = "Item No."
author = "user"
created_at = 'say "when"$'
time_zone = "America/Caracas"
fields = { "the text" = "Text", views = "views", tags = "tags", meta = "meta" }
candidate = 'NOT "Hidden" -- a comment to the end of the line'

[mapping.follows]
schema = "My App"
table = "abonnés"
follower = "from"
followee = "to"
counts = "f.state NOT IN ('pending', ':me (')"
"""

QUERY = """
SELECT id FROM items WHERE NOT hidden AND at AT TIME ZONE 'America/Caracas' <= now()
  AND (author = $1 OR author IN (SELECT author FROM subs WHERE me = $1 AND state = 'accepted'))
ORDER BY at DESC, id DESC"""


@pytest.fixture(scope="module")
async def site(module_site):
    site = await module_site(SCHEMA, config=CONFIG, query=QUERY)
    await site.init()
    await site.start_worker()
    return site


async def post(site, author, at="timezone('America/Caracas', now())"):
    return str(await site.db.fetchval(f"INSERT INTO items (author, at) VALUES ($1, {at}) RETURNING id", author))


async def test_posts_reach_cached_feeds_through_partitions_and_can_move_between_them(site):
    await site.db.execute("INSERT INTO subs VALUES (1, 2)")
    await site.assert_exact(1, 2)
    first, second, own = await post(site, 2), await post(site, 2), await post(site, 1)
    await site.wait()
    assert await site.stored(1) == [own, second, first]
    assert await site.stored(2) == [second, first]

    await site.db.execute(f"UPDATE items SET at = '2001-01-01' WHERE id = {second}")
    await site.db.execute(f"UPDATE items SET hidden = true WHERE id = {own}")
    await site.wait()
    assert await site.walk(1, limit=1) == [first, second]
    assert not await site.records("dead-letters")


async def test_a_pending_follow_counts_once_it_is_accepted(site):
    await site.db.execute("INSERT INTO subs VALUES (11, 12, 'pending')")
    assert await site.walk(11) == []
    early = await post(site, 12)
    await site.wait()
    assert await site.stored(11) == []

    await site.db.execute("UPDATE subs SET state = 'accepted' WHERE me = 11")
    await site.wait()
    assert await site.stored(11) == await site.walk(11) == [early]
    assert [each["reason"] for each in await site.events("feed.changed") if each["user_id"] == "11"] == ["follow"]

    await site.db.execute("UPDATE subs SET state = 'pending' WHERE me = 11")
    assert await site.walk(11) == []


async def test_an_item_has_renamed_fields_exact_numbers_and_utc_times(site):
    """Caracas was half an hour further behind then. It has no summer time, so no local time of today is ambiguous."""
    item = await post(site, 21, "'2012-07-01 08:00:00.000123'")
    assert (await site.reader.read(21)).items == [
        {
            "id": item,
            "author_id": "21",
            "created_at": "2012-07-01T12:30:00.000123Z",
            "the text": "it's",
            "views": "4611686018427387905",
            "tags": ["a", "b"],
            "meta": {"n": 1},
        }
    ]


async def test_a_local_time_is_due_by_its_own_zone(site):
    await post(site, 31, "timezone('UTC', now()) - interval '1 hour'")  # hours ahead in Caracas
    soon = await post(site, 31, "timezone('America/Caracas', now()) + interval '0.3 seconds'")
    await site.wait()
    assert await eventually(lambda: site.walk(31)) == [soon]


async def test_an_id_too_large_for_the_column_is_a_user_without_follows(site):
    assert await site.walk(2**40) == []


async def test_one_table_of_relationships_and_a_view_of_users(new_site):
    site = await new_site(
        schema="""
            CREATE TABLE people (id int8 PRIMARY KEY, profile jsonb);
            CREATE VIEW users AS SELECT id, profile ->> 'name' AS handle, profile ->> 'ban' AS suspended_at FROM people;
            CREATE TABLE posts (id uuid PRIMARY KEY, author_id int8, created_at timestamptz DEFAULT now());
            CREATE TABLE ties (a int8, b int8, kind text, PRIMARY KEY (a, b, kind));
            INSERT INTO people SELECT n, jsonb_build_object('name', 'user' || n) FROM generate_series(1, 6) n;
            UPDATE people SET profile = '{"ban": "spam"}' WHERE id = 6;
            INSERT INTO posts SELECT gen_random_uuid(), id FROM people;
            INSERT INTO ties VALUES (1, 2, 'follow'), (1, 3, 'follow'), (1, 4, 'follow'), (1, 5, 'like'),
                                    (1, 6, 'follow'), (3, 1, 'block'), (1, 4, 'mute'), (2, 1, 'mute')""",
        config="""
            [mapping]
            posts = { order_by = "id", candidate = "true", fields = [] }
            follows = { table = "ties", follower = "a", followee = "b", counts = "kind = 'follow'" }
            blocks = { table = "ties", blocker = "a", blocked = "b", active = "kind = 'block'" }
            mutes = { table = "ties", muter = "a", muted = "b", active = "kind = 'mute'" }""",
        workers=0,
        connect_url=None,
    )
    assert [item["author"] for item in (await site.reader.read(1)).items] == [{"handle": "user2"}]
    await site.db.execute("DELETE FROM ties WHERE kind IN ('block', 'mute')")
    by_id = await site.db.fetch("SELECT id::text FROM posts WHERE author_id IN (2, 3, 4) ORDER BY posts.id DESC")
    assert await site.walk(1, limit=1) == [row[0] for row in by_id]
