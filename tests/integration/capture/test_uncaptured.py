"""Rows that no publication carries."""

import pytest

from pipeline.ops.doctor.postgres import check_publication
from tests.integration.capture.checks import assert_recovered, problems, until_gap
from tests.support.site import Site
from tests.support.starter_sites import STARTER
from tests.support.waiting import assert_wait_fails

SCHEMA = f"""{STARTER}
    ALTER TABLE follows RENAME TO template;
    CREATE TABLE follows (LIKE template INCLUDING ALL) PARTITION BY RANGE (follower_id);
    CREATE TABLE early PARTITION OF follows FOR VALUES FROM (0) TO (100);
    DROP TABLE template;"""


@pytest.fixture(scope="module")
async def site(stack, tmp_path_factory):
    site = Site(stack.env(), tmp_path_factory.mktemp("site"))
    try:
        await site.create(SCHEMA)
        await site.init()
        await site.start_worker()
        await site.follow(1, 2)
        await assert_recovered(site)
        yield site
    finally:
        await site.close()


@pytest.mark.parametrize(
    ("change", "cause", "repair"),
    [
        (
            "CREATE TABLE child () INHERITS (posts); INSERT INTO child (id, author_id) VALUES (9000, 2)",
            "child inherits from posts",
            "WITH moved AS (DELETE FROM child RETURNING *) INSERT INTO posts OVERRIDING SYSTEM VALUE TABLE moved;"
            "DROP TABLE child",
        ),
        (
            "CREATE UNLOGGED TABLE late PARTITION OF follows FOR VALUES FROM (100) TO (200)",
            "late is unlogged",
            "ALTER TABLE late SET LOGGED",
        ),
        ("ALTER PUBLICATION {0} SET (publish = 'update')", "leaves out some kinds of write", None),
        ("ALTER PUBLICATION {0} DROP TABLE {0}.modes", 'lacks "{0}"."modes"', None),
        (
            "ALTER PUBLICATION {0} SET TABLE posts WHERE (id < 0), follows, {0}.modes, {0}.heartbeat",
            "row filter",
            None,
        ),
    ],
    ids=["child", "unlogged", "operation", "own-table", "filter"],
)
async def test_rows_that_are_not_captured_keep_a_gap_open_until_the_repair(site, change, cause, repair):
    cause = cause.format(site.name)
    await site.db.execute(change.format(site.name))
    await site.post(2)
    await until_gap(site)
    assert cause in await problems(site)
    await assert_wait_fails(site, cause, 0.5)
    assert cause in (await check_publication(site.postgres.db, site.settings))[0].detail
    assert await site.capture.has_gap()
    await (site.db.execute(repair) if repair else site.init())
    await assert_recovered(site)


async def test_a_publication_that_was_altered_and_altered_back_unseen_leaves_no_hole(site):
    await site.db.execute(
        f"""ALTER PUBLICATION {site.name} DROP TABLE posts; INSERT INTO posts (author_id) VALUES (2);
            ALTER PUBLICATION {site.name} ADD TABLE posts"""
    )
    await assert_recovered(site)
