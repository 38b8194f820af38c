"""Row-level security that is enabled after start-up gives a clear error, and exact feeds once it is bypassed."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from pipeline.errors import Refused
from pipeline.ops.doctor import examine
from tests.integration.ops.setup.test_pgbouncer import is_listening, pgbouncer
from tests.support.starter_sites import STARTER
from tests.support.waiting import eventually

SCHEMA = f"""{STARTER}
    CREATE TABLE reports (post_id bigint);
    CREATE TABLE bans (user_id bigint);
    CREATE FUNCTION is_banned(id bigint) RETURNS boolean LANGUAGE plpgsql STABLE
    AS $$ BEGIN RETURN EXISTS (SELECT FROM bans WHERE user_id = id); END $$"""

CONFIG = """
[mapping.posts]
visible = "NOT EXISTS (SELECT FROM reports r WHERE r.post_id = p.id) AND NOT is_banned(p.author_id)"
"""


@pytest.fixture
def exits():
    with ExitStack() as exits:
        yield exits


@pytest.mark.parametrize("pooled", [False, True])
async def test_every_table_that_a_rule_reads_is_covered(exits, new_site, pooled):
    site = await new_site(schema=SCHEMA, config=CONFIG, init=False)
    role, url = f"{site.name}_runtime", urlsplit(site.url)
    await site.db.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD 'x'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}"
    )
    runtime = url._replace(netloc=f"{role}:x@{url.hostname}:{url.port}").geturl()
    if pooled:
        runtime = exits.enter_context(pgbouncer(runtime))
        await eventually(lambda: is_listening(runtime))
    site.values |= {"postgres_url": runtime, "postgres_admin_url": site.url}
    await site.init()
    worker = await site.start_worker()
    for author in (2, 3, 4):
        await site.follow([1, 5], author)
    (reported,) = await site.post(2)
    await site.post(3)
    await site.post(4)
    await site.db.execute(
        f"""INSERT INTO reports VALUES ({reported}); INSERT INTO bans VALUES (3);
            INSERT INTO blocks VALUES (2, 5), (4, 1)"""
    )
    shown = await site.post(2)
    await site.wait()
    for table in ("blocks", "posts", "reports", "bans"):
        assert [await site.walk(1) for _ in range(7)] == [shown] * 7  # often enough for Postgres to keep its plans
        await site.db.execute(f"ALTER ROLE {role} NOBYPASSRLS; ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        shown = await site.post(2) + shown
        with pytest.raises(Refused, match=rf"row-level security.*{table}.*BYPASSRLS"):
            await site.walk(1)
        await eventually(lambda: "row-level security" in worker.log)
        await site.db.execute(f"ALTER ROLE {role} BYPASSRLS")
        await site.wait()
        assert await site.walk(1) == shown
        assert len(await site.walk(5)) == 1
        await site.db.execute(f"ALTER TABLE {table} DISABLE ROW LEVEL SECURITY")
    assert [event["user_ids"] for event in await site.events("feed.added")] == [["1"]] * 4

    await site.db.execute(
        f"ALTER ROLE {role} NOBYPASSRLS; ALTER TABLE {site.name}.held_posts ENABLE ROW LEVEL SECURITY"
    )
    (finding,) = [each for each in (await examine(site.settings)).checks if each.check == "row security"]
    assert (finding.level, "held_posts" in finding.detail) == ("problem", True)
