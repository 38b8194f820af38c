"""What Postgres says about a mapping: the columns that its rules read, and what its ids refer to."""

import tomllib

import pytest

from pipeline.config.mapping import Mapping
from pipeline.errors import UsageError
from pipeline.ops.install import open_admin
from pipeline.stores.postgres.catalog import resolve
from pipeline.stores.postgres.layout import columns_named
from tests.integration.ops.setup.test_install import STARTER

SCHEMA = f"""{STARTER}
    ALTER TABLE posts ADD Öffentlich boolean, ADD "öffentlich" boolean, ADD text text, ADD meta json, ADD "a""b" int,
        ADD is_long boolean GENERATED ALWAYS AS (length(body) > 9) STORED, ADD gone int, ADD handle text;
    ALTER TABLE posts DROP gone;
    CREATE FUNCTION is_shown(posts) RETURNS boolean IMMUTABLE RETURN NOT $1.is_private;
    CREATE TABLE profiles (user_id bigint PRIMARY KEY REFERENCES users, handle text, suspended_at timestamptz);
    CREATE TABLE lists (id bigint PRIMARY KEY, handle text, suspended_at timestamptz);
    ALTER TABLE follows ADD list_id int8 REFERENCES lists, ADD profile_id bigint REFERENCES profiles, ADD loose bigint;
    CREATE VIEW people AS TABLE users"""


@pytest.fixture(scope="module")
async def db(module_site):
    db = await open_admin((await module_site(SCHEMA, connect_url=None)).settings)
    yield db
    db.close()


@pytest.mark.parametrize(
    ("rule", "columns"),
    [
        ("p.Öffentlich", {"Öffentlich"}),
        ("öFFENTLICH", {"öffentlich"}),
        (r'p.U&"\00D6ffentlich"', {"Öffentlich"}),
        ('p."a""b" > 0', {'a"b'}),
        ("p.meta::text <> 'body' /* is_private /* nested */ deleted_at */", {"meta"}),
        ("body(p) <> '' AND (p).is_private", {"body", "is_private"}),
        ("p.is_long", {"is_long"}),
        ("p.is_shown", None),
        ("is_shown(p)", None),
        ("p.to_jsonb ? 'body'", None),
        ("ROW(p.*) IS NOT NULL", None),
    ],
)
async def test_the_columns_that_a_rule_reads(db, rule, columns):
    posts = (await resolve(db, Mapping(posts={"candidate": rule}))).posts
    assert set(posts.columns_in(rule)) == (columns or set(posts.columns))


async def test_a_column_is_not_mistaken_for_its_namesake_in_another_table(db):
    mapping = Mapping(posts={"visible": "EXISTS (SELECT FROM lists WHERE handle = text)"}, users={"fields": []})
    layout = await resolve(db, mapping)
    assert columns_named(mapping, "users", layout.users) == ["id", "suspended_at"]
    assert layout.posts.columns_in(mapping.posts.visible) == ("text",)


async def test_a_column_with_a_capital_that_postgres_does_not_fold_is_watched(new_site):
    site = await new_site(
        schema=f"{STARTER} ALTER TABLE posts ADD Öffentlich boolean",
        config="[mapping.posts]\ncandidate = 'p.Öffentlich'",
    )
    await site.follow(1, 2)
    await site.db.execute("INSERT INTO posts (author_id, Öffentlich) VALUES (2, false)")
    await site.wait()
    assert await site.walk(1) == []
    await site.db.execute("UPDATE posts SET Öffentlich = true")
    await site.wait()
    assert await site.stored(1) == ["1"]


LISTS = "follows.follower = 'list_id'\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTS, r"follows.follower holds ids of lists \(id\), but .* users \(id\), so an unrelated user's blocks"),
        (f"{LISTS}blocks = false", "unrelated user's mutes"),
        (f"{LISTS}blocks = false\nmutes = false\nown_posts = true", "own_posts = false"),
        ("users.table = 'lists'", "unrelated user's row"),
        ("follows.followee = 'list_id'", "unrelated author's posts"),
        (f"{LISTS}blocks = false\nmutes = false", None),
        ("follows.follower = 'profile_id'\nusers = { table = 'profiles', id = 'user_id' }", None),
        ("follows.follower = 'loose'\nusers.table = 'people'", None),
    ],
)
async def test_ids_of_different_things(db, text, message):
    mapping = Mapping(**tomllib.loads(text))
    if message is None:
        assert await resolve(db, mapping)
    else:
        with pytest.raises(UsageError, match=message):
            await resolve(db, mapping)
