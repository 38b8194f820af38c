"""The application redefines something that a stored rule uses, and feeds stay exact with no restart."""

from contextlib import aclosing

import pytest

from pipeline.stores.postgres.store import PostgresStore
from tests.integration.ops.setup.test_adoption import init
from tests.integration.ops.setup.test_install import STARTER
from tests.support.waiting import assert_wait_fails, eventually

SCHEMA = f"""{STARTER}
    CREATE TYPE state AS ENUM ('draft', 'live');
    ALTER TABLE posts ADD state state NOT NULL DEFAULT 'live', ADD score int NOT NULL DEFAULT 1;
    CREATE SCHEMA "Lib";
    CREATE FUNCTION "Lib"."Lowest"() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
    CREATE FUNCTION lowest() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN "Lib"."Lowest"(); END';
    CREATE FUNCTION differs(int, int) RETURNS boolean IMMUTABLE RETURN $1 <> $2;
    CREATE OPERATOR <~> (LEFTARG = int, RIGHTARG = int, FUNCTION = differs);
    CREATE FUNCTION weigh(state) RETURNS int IMMUTABLE RETURN 1;
    CREATE CAST (state AS int) WITH FUNCTION weigh(state);
    CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
    CREATE DOMAIN level AS int;
    CREATE FUNCTION is_wanted(int8) RETURNS boolean IMMUTABLE RETURN true;
    CREATE FUNCTION most() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 9';
    CREATE FUNCTION highest() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN most(); END'"""

CANDIDATE = """p.state = 'live' AND p.score >= lowest() AND p.score <~> 5 AND p.state::int > 0 AND p.score::level < 99
    AND NOT to_tsvector('words', p.body) @@ 'cats'::tsquery"""

CONFIG = f'''
[mapping]
posts.candidate = """{CANDIDATE}"""
posts.visible = "p.score <= highest()"
follows.counts = "is_wanted(f.followee_id)"'''

QUERY = f"""
SELECT id FROM posts p JOIN follows ON followee_id = author_id AND follower_id = $1 AND is_wanted(followee_id)
WHERE {CANDIDATE.replace("lowest()", '"Lib"."Lowest"()')} AND score <= most() ORDER BY created_at DESC, id DESC"""


@pytest.fixture(scope="module")
async def site(module_site):
    site = await module_site(SCHEMA, config=CONFIG, query=QUERY)
    await site.init()
    await site.start_worker()
    await site.follow(1, 2)
    await site.db.execute(
        """INSERT INTO posts (author_id, state, score, body)
           VALUES (2, 'live', 1, ''), (2, 'live', 0, ''), (2, 'live', 5, ''), (2, 'live', 1, 'cats'),
                  (2, 'draft', 1, ''), (2, 'live', 10, '')"""
    )
    await site.wait()
    await site.assert_exact(1)
    return site


@pytest.mark.parametrize(
    "change",
    [
        """CREATE OR REPLACE FUNCTION "Lib"."Lowest"() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 0'""",
        """ALTER TYPE state RENAME VALUE 'live' TO 'old'; ALTER TYPE state RENAME VALUE 'draft' TO 'live';
           INSERT INTO posts (author_id, state, score, body) VALUES (2, 'live', 5, ''), (2, 'live', 1, 'cats')""",
    ],
    ids=["nested function", "enum value"],
)
async def test_a_read_after_wait_is_exact(site, change):
    for _ in range(7):  # until Postgres keeps its plans
        await site.assert_exact(1)
    before = await site.expected(1)
    await site.db.execute(change)
    await site.wait()
    assert set(await site.expected(1)) - set(before)
    await site.assert_exact(1)
    await site.db.execute("INSERT INTO posts (author_id, state, score) VALUES (2, 'live', 0)")
    await site.wait()
    await site.assert_exact(1)


async def test_a_function_of_a_rule_for_reads_gets_new_plans_and_no_rebuild(site):
    await site.db.execute("INSERT INTO posts (author_id, state, score) VALUES (2, 'live', 10)")
    await site.wait()
    epoch = await site.epoch()
    for _ in range(7):
        await site.assert_exact(1)
    await site.db.execute(
        """CREATE OR REPLACE FUNCTION most() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 10';
           ALTER TYPE state ADD VALUE 'archived'; CREATE FUNCTION unrelated() RETURNS int RETURN 1"""
    )

    async def is_exact():
        return await site.walk(1) == await site.expected(1)

    await eventually(is_exact)
    await site.wait()
    assert await site.epoch() == epoch


async def test_a_renamed_value_that_breaks_the_rule_is_named(site):
    await site.db.execute("ALTER TYPE state RENAME VALUE 'live' TO 'public'")
    await assert_wait_fails(site, r'mapping.posts.candidate: invalid input value for enum state: "live".*renamed', 1)
    await site.db.execute("ALTER TYPE state RENAME VALUE 'public' TO 'live'")
    await site.wait()
    await site.assert_exact(1)


async def test_a_change_while_nothing_ran_raises_the_epoch(new_site):
    site = await new_site(schema=SCHEMA, config=CONFIG, init=False, connect_url=None)
    await init(site)

    async def epoch_at_start():
        async with aclosing(await PostgresStore.open(site.settings)) as postgres:
            return (await postgres.state.read()).epoch

    epoch = await epoch_at_start()
    assert await epoch_at_start() == epoch
    for change in (
        "CREATE OR REPLACE FUNCTION differs(int, int) RETURNS boolean IMMUTABLE RETURN true",
        "DROP OPERATOR <~> (int, int); CREATE OPERATOR <~> (LEFTARG = int, RIGHTARG = int, FUNCTION = int4lt)",
        "CREATE OR REPLACE FUNCTION weigh(state) RETURNS int IMMUTABLE RETURN 2",
        "ALTER TEXT SEARCH CONFIGURATION words ALTER MAPPING FOR asciiword WITH english_stem",
        "ALTER TEXT SEARCH DICTIONARY english_stem (StopWords = french)",
        "ALTER DOMAIN level ADD CHECK (VALUE < 9)",
        "CREATE OR REPLACE FUNCTION is_wanted(int8) RETURNS boolean IMMUTABLE RETURN false",
        "CREATE FUNCTION is_wanted(int4) RETURNS boolean IMMUTABLE RETURN true",
        "ALTER TYPE state RENAME VALUE 'draft' TO 'hidden'",
    ):
        await site.db.execute(change)
        before, epoch = epoch, await epoch_at_start()
        assert epoch > before, change
