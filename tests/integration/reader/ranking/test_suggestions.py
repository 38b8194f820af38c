import pytest

from pipeline.errors import BadInput
from tests.integration.reader.ranking.reading import ids, reader_for
from tests.support.site import starter_site


@pytest.fixture(scope="module")
async def town(stack, tmp_path_factory):
    async with starter_site(stack, tmp_path_factory.mktemp("town"), workers=0) as site:
        yield site


@pytest.fixture
async def posts(town):
    """Authors 1, 2 and 3 have 40, 20 and 10 followers, and two posts each, newest first. User 50 is new."""
    await town.db.execute("DELETE FROM users; ALTER TABLE posts DROP IF EXISTS followers_only")
    await town.add_users([50])
    for author, followers in ((1, 40), (2, 20), (3, 10)):
        await town.follow(range(100, 100 + followers), author)
    return {author: (await town.post(author, 2))[::-1] for author in (1, 2, 3)}


def authors(page):
    return {int(item["author_id"]) for item in page.items}


async def test_an_empty_feed_gets_popular_posts_only_on_request(town, posts):
    async with reader_for(town) as reader:
        assert ids(await reader.read(50)) == []
        page = await reader.read(50, limit=5, suggest=True)
        bare = await reader.read(50, limit=1, suggest=True, ids_only=True, order="ranked")
    assert ids(page) == [posts[1][0], posts[2][0], posts[3][0], posts[1][1], posts[2][1]]
    assert all(item["suggested"] is True and item["author"]["handle"] for item in page.items)
    assert page.next_cursor is None and page.newest_cursor is None
    assert set(bare.items[0]) == {"id", "author_id", "created_at", "suggested"}


async def test_a_thin_feed_comes_first_and_later_pages_are_left_alone(town, posts):
    await town.follow(2, 3)
    async with reader_for(town) as reader:
        page = await reader.read(2, suggest=True)
        assert ids(page) == posts[3] + posts[1]
        assert [item.get("suggested") for item in page.items] == [None, None, True, True]
        full = await reader.read(2, limit=1, suggest=True)
        assert ids(full) + ids(await reader.read(2, cursor=full.next_cursor, suggest=True)) == posts[3]
        assert ids(await reader.read(2, newer_than=page.newest_cursor, suggest=True)) == []


@pytest.mark.parametrize(
    "hide",
    [
        "UPDATE posts SET deleted_at = now() WHERE author_id = 1",
        "UPDATE posts SET is_private = true WHERE author_id = 1",
        "UPDATE posts SET created_at = now() + interval '1 hour' WHERE author_id = 1",
        "UPDATE users SET suspended_at = now() WHERE id = 1",
        "INSERT INTO blocks VALUES (50, 1)",
        "INSERT INTO blocks VALUES (1, 50)",
        "INSERT INTO mutes VALUES (50, 1)",
    ],
)
async def test_the_rules_apply_at_once_to_a_cached_list(town, posts, hide):
    await town.post(2, 20)
    async with reader_for(town) as reader:
        assert authors(await reader.read(50, suggest=True)) == {1, 2, 3}
        await town.db.execute(hide)
        assert authors(await reader.read(50, suggest=True)) == {2, 3}


async def test_a_short_list_is_soon_refreshed_and_a_long_one_is_kept(town, posts, monkeypatch):
    monkeypatch.setattr("pipeline.reader.ranking.suggestions._RETRY_SECONDS", 0)
    async with reader_for(town) as reader:
        assert len(ids(await reader.read(50, limit=200, suggest=True))) == 6
        for author in range(4, 9):
            await town.follow(100, author)
        await town.db.execute("INSERT INTO posts (author_id) SELECT 4 + n % 5 FROM generate_series(1, 150) n")
        for _ in range(2):
            assert len(ids(await reader.read(50, limit=200, suggest=True))) == 106  # twenty of each new author
            await town.post(1)


async def test_followers_only_posts_never_reach_a_stranger(town, posts):
    await town.db.execute("ALTER TABLE posts ADD followers_only bool; UPDATE posts SET followers_only = author_id = 1")
    as_a_rule = {"posts": {"visible": "f.follower_id IS NOT NULL OR NOT p.followers_only"}}
    for mapping in ({}, as_a_rule):
        async with reader_for(town, mapping=mapping) as reader:
            with pytest.raises(BadInput, match="suggest_where"):
                await reader.read(50, suggest=True)
    for settings in ({"suggest_where": "NOT p.followers_only"}, {"suggest_where": "true", "mapping": as_a_rule}):
        async with reader_for(town, **settings) as reader:
            assert authors(await reader.read(50, suggest=True)) == {2, 3}
            await town.db.execute("UPDATE posts SET followers_only = author_id < 3")
            assert authors(await reader.read(50, suggest=True)) == {3}
            await town.db.execute("UPDATE posts SET followers_only = author_id = 1")


async def test_a_rule_about_the_reader_applies_to_suggestions(town, posts):
    mapping = {"posts": {"visible": "p.author_id + :me <> 52"}}
    async with reader_for(town, mapping=mapping, suggest_where="u.handle <> 'user3'") as reader:
        assert authors(await reader.read(50, suggest=True)) == {1}
