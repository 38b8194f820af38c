"""Set-ups that need a statement or two first: `init` and `doctor` print them all, ready to paste."""

import re
import secrets
from urllib.parse import urlsplit

import pytest

from pipeline.errors import FanlineError
from pipeline.ops.doctor import examine
from pipeline.stores.postgres.grants import role_behind
from tests.integration.ops.setup.test_install import STARTER
from tests.integration.ops.setup.test_pgbouncer import is_listening, pgbouncer
from tests.support.waiting import eventually

PRISMA = """
    DROP TABLE follows;
    CREATE TABLE "_UserFollows" ("A" int8 NOT NULL REFERENCES users, "B" int8 NOT NULL REFERENCES users);
    CREATE UNIQUE INDEX "_UserFollows_AB_unique" ON "_UserFollows" ("A", "B");
    ALTER TABLE posts REPLICA IDENTITY DEFAULT, DROP CONSTRAINT posts_pkey, ADD PRIMARY KEY (id) DEFERRABLE"""


def statements_in(text):
    return re.findall(r"^  (\w.*;)$", text, re.MULTILINE)


@pytest.fixture
async def with_role(new_site):
    """Returns a site whose runtime role has no privilege yet, and that role."""
    site = await new_site(schema=STARTER, init=False, connect_url=None)
    role, password, parts = f"{site.name}_runtime", secrets.token_hex(8), urlsplit(site.url)
    await site.db.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD '{password}'; REVOKE TEMPORARY ON DATABASE {site.name} FROM PUBLIC"
    )
    url = parts._replace(netloc=f"{role}:{password}@{parts.hostname}:{parts.port}").geturl()
    site.values |= {"postgres_url": url, "postgres_admin_url": site.url}
    yield site, role
    await site.db.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


async def test_prismas_follows_and_a_deferrable_key(new_site):
    config = '[mapping.follows]\ntable = "_UserFollows"\nfollower = "A"\nfollowee = "B"'
    site = await new_site(schema=STARTER + PRISMA, config=config, init=False)
    with pytest.raises(FanlineError) as refusal:
        await site.init()
    fixes = statements_in(str(refusal.value))
    assert fixes == [
        'ALTER TABLE "public"."posts" REPLICA IDENTITY FULL;',
        'ALTER TABLE "public"."_UserFollows" REPLICA IDENTITY USING INDEX "_UserFollows_AB_unique";',
    ]
    await site.db.execute("\n".join(fixes))
    await site.init()
    await site.start_worker()
    await site.add_users([1, 2])
    first, second = await site.post(2, 2)
    assert await site.walk(1) == []
    for change, stored in (
        ('INSERT INTO "_UserFollows" VALUES (1, 2)', {first, second}),
        (f"DELETE FROM posts WHERE id = {first}", {second}),
        ('DELETE FROM "_UserFollows"', set()),
    ):
        await site.db.execute(change)
        await site.wait()
        assert set(await site.stored(1)) == stored
    assert len(await site.events("feed.changed")) == 2
    assert not await site.records("dead-letters")


async def test_every_mistake_is_given_at_once_with_fixes_in_order(with_role):
    site, role = with_role
    await site.db.execute(
        f"""GRANT SELECT ON posts, follows, blocks, mutes TO {role}; GRANT SELECT (id) ON users TO {role};
            CREATE TABLE bans (user_id int8, reason text); ALTER TABLE users ADD Änderbar boolean;
            CREATE FUNCTION is_fine(int8) RETURNS boolean RETURN true; REVOKE ALL ON FUNCTION is_fine FROM PUBLIC"""
    )
    right = """[mapping]
        users.visible = "u.Änderbar IS NULL"
        posts.visible = "is_fine(p.id) AND NOT EXISTS (SELECT FROM bans WHERE user_id = :me)"\n"""
    site.config = f"{right}posts.fields = ['bdy']\nblocks.table = 'block'\nmutes.active = 'm.expires > now()'"
    doctor, init = await site.fanline("doctor"), await site.fanline("init")
    assert (doctor.code, init.code) == (1, 2)
    fixes, _, _ = doctor.out.partition("To fix the problems:")[2].partition("  fanline init\n")
    for text, said in ((fixes, doctor.out), (init.err, init.err)):
        assert set(statements_in(text)) == {
            f'GRANT SELECT ("handle", "Änderbar") ON "public"."users" TO "{role}";',
            f'GRANT SELECT ("user_id") ON "public"."bans" TO "{role}";',
            f'GRANT EXECUTE ON FUNCTION public.is_fine(bigint) TO "{role}";',
        }
        for place in ("mapping.posts.fields", "mapping.blocks.table", "mapping.mutes.active"):
            assert place in said
    await site.db.execute(fixes)
    site.config = right
    await site.init()

    await site.db.execute(
        f"""REVOKE DELETE ON {site.name}.processes FROM {role};
            REVOKE ALL ON ALL FUNCTIONS IN SCHEMA {site.name} FROM PUBLIC, {role}"""
    )
    (denied,) = [each for each in (await examine(site.settings)).checks if each.check == "privileges"]
    assert len(denied.fixes) == 2
    await site.db.execute("\n".join(denied.fixes))
    assert ("privileges", "ok") in [(each.check, each.level) for each in (await examine(site.settings)).checks]


async def test_a_pooler_whose_login_is_not_the_role(with_role):
    site, role = with_role
    await site.db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    await site.follow(1, 2)
    posts = await site.post(2)
    with pgbouncer(site.values["postgres_url"], login="tenant-7") as pooled:
        await eventually(lambda: is_listening(pooled))
        site.values["postgres_url"] = pooled
        await site.init()
        assert await site.walk(1) == posts
        checks = {each.check: each for each in (await examine(site.settings)).checks}
        assert checks["privileges"].detail == f"{role} reads every mapped column and every row"
        refusing = pooled.replace("tenant-7", f"{role}.project")
        assert await role_behind(site.postgres.db, refusing, f"{role}.project") == (role, role)
