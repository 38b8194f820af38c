import random

import pytest

from pipeline import metrics
from pipeline.errors import BadInput, FanlineError, UsageError
from tests.integration.reader.ranking.reading import ids, joined, oldest_first, ranked_pages, reader_for
from tests.support import ROOT


async def feed_of(site, user, count):
    """The user follows the next one, who has posted. Newest first."""
    await site.follow(user, user + 1)
    return (await site.post(user + 1, count))[::-1]


@pytest.mark.parametrize(
    ("user", "count", "limit"), [(10, 0, 5), (12, 30, 10), (14, 60, 30), (16, 71, 7), (18, 71, 200)]
)
async def test_without_engagement_the_order_is_recency_and_only_the_last_page_is_short(shared, user, count, limit):
    posts = await feed_of(shared, user, count)
    pages = await ranked_pages(shared.plain, user, limit)
    assert pages == ([posts[start : start + limit] for start in range(0, count, limit)] or [[]])


async def test_engagement_lifts_a_post_until_it_has_aged(shared):
    fresh, liked, faded = await feed_of(shared, 20, 3)
    change = "UPDATE posts SET likes = $2, created_at = now() - $3 * interval '1 hour' WHERE id = $1"
    await shared.db.execute(change, int(fresh), None, 0)
    await shared.db.execute(change, int(liked), 4, 12)  # worth 5, halved twice
    await shared.db.execute(change, int(faded), 6, 18)  # worth 7, halved three times
    assert ids(await shared.reader.read(20, order="ranked")) == [liked, fresh, faded]
    assert ids(await shared.reader.read(20)) == [fresh, liked, faded]


async def test_pages_neither_repeat_nor_skip_while_scores_change_and_readers_alternate(shared):
    posts, chance = await feed_of(shared, 30, 75), random.Random(1)

    async def fickle(user_id, pool):
        assert user_id == "30"
        return [chance.random() for _ in pool]

    seen, cursor = [], None
    async with reader_for(shared, fickle) as one, reader_for(shared, fickle, ranking_pool=11) as other:
        for reader in [one, other] * 6:
            page = await reader.read(30, limit=7, cursor=cursor, order="ranked")
            seen += ids(page)
            await shared.post(31)
            if (cursor := page.next_cursor) is None:
                break
    assert cursor is None and seen != posts and sorted(seen) == sorted(posts)
    assert set(seen[:30]) == set(posts[:30])


@pytest.mark.parametrize(
    ("user", "hide"),
    [
        (40, "UPDATE posts SET deleted_at = now() WHERE author_id = 42"),
        (43, "UPDATE posts SET is_private = true WHERE author_id = 45"),
        (46, "INSERT INTO blocks VALUES (48, 46)"),
        (49, "INSERT INTO mutes VALUES (49, 51)"),
        (52, "UPDATE users SET suspended_at = now() WHERE id = 54"),
        (55, "DELETE FROM follows WHERE followee_id = 57"),
    ],
)
async def test_a_post_hidden_since_page_one_is_never_shown(shared, user, hide):
    await shared.follow(user, user + 2)
    await shared.post(user + 2, 6)
    kept = await feed_of(shared, user, 8)
    first = await shared.reader.read(user, limit=4, order="ranked")
    await shared.db.execute(hide)
    assert [ids(first), *await ranked_pages(shared.reader, user, 4, first.next_cursor)] == [kept[:4], kept[4:]]


@pytest.mark.parametrize(("user", "limit", "pages"), [(110, 10, 7), (112, 200, 1)])
async def test_each_page_counts_once_in_the_metrics_however_many_pools_it_took(shared, user, limit, pages):
    await feed_of(shared, user, 70)
    before = metrics.REGISTRY.get_sample_value("fanline_read_seconds_count")
    await ranked_pages(shared.reader, user, limit)
    assert metrics.REGISTRY.get_sample_value("fanline_read_seconds_count") == before + pages


async def test_another_users_cursor_shows_nothing_of_their_feed(shared):
    await feed_of(shared, 60, 5)
    page = await shared.reader.read(60, limit=1, order="ranked")
    assert ids(await shared.reader.read(62, cursor=page.next_cursor, order="ranked")) == []


def without_redis(site):
    return {"redis_url": f"unix://{site.folder}/absent.sock", "redis_cluster": False}


async def test_a_refresh_ranks_only_what_is_newer_and_needs_no_redis(shared):
    await feed_of(shared, 70, 3)
    async with reader_for(shared, oldest_first, **without_redis(shared)) as reader:
        first = await reader.read(70, order="ranked")
        new = await shared.post(71, 35)
        pages = await ranked_pages(reader, 70, 8, newer_than=first.newest_cursor)
    assert first.source == "database" and joined(pages) == new[5:] + new[:5]


async def test_candidates_are_the_filtered_pool(shared):
    posts = await feed_of(shared, 80, 40)
    await shared.db.execute("UPDATE posts SET is_private = true WHERE id = $1", int(posts.pop(3)))
    pool = await shared.reader.candidates(80)
    assert ids(pool) == posts[:30]
    assert ids(await shared.reader.candidates(80, limit=1000, cursor=pool.next_cursor)) == posts[30:]
    with pytest.raises(BadInput, match="1 to 1000"):
        await shared.reader.candidates(80, limit=1001)


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (lambda user, posts: [1], "1 scores for 2 posts"),
        (lambda user, posts: [1, float("nan")], "NaN"),
        (lambda user, posts: [post["nope"] for post in posts], "KeyError: 'nope'"),
        (lambda user, posts: None, "TypeError"),
        (lambda user, posts: {post["id"]: 1 for post in posts}, "a mapping"),
    ],
)
async def test_a_faulty_scorer_fails_the_ranked_read_alone(shared, scorer, message):
    await shared.db.execute("DELETE FROM posts WHERE author_id = 91")
    posts = await feed_of(shared, 90, 2)
    async with reader_for(shared, scorer, **without_redis(shared)) as reader:
        with pytest.raises(FanlineError, match=message):
            await reader.read(90, order="ranked")
        assert ids(await reader.read(90)) == posts


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ranking_function": "no_such_module:score"}, "No module named 'no_such_module'"),
        ({"ranking_function": "math:pi"}, "not a callable"),
        ({"ranking_function": "tests.integration.reader.ranking.reading:ids"}, "too many positional"),
        ({"ranking_engagement": {"like": 1}}, "The nearest is `likes`"),
        ({"ranking_engagement": {"body": 1}}, "must be a number"),
        ({"suggest_where": "p.nope"}, "suggest_where: .*p.nope does not exist"),
        ({"suggest_where": "true) OR (true"}, "brackets"),
    ],
)
async def test_a_wrong_setting_stops_start_up(shared, settings, message):
    with pytest.raises(UsageError, match=message):
        async with reader_for(shared, **settings):
            pass


async def test_a_server_ranks_with_the_named_function_and_its_cursor_works_elsewhere(shared):
    posts = (await feed_of(shared, 100, 5))[::-1]
    root = str(ROOT)
    server = await shared.start_server(
        FANLINE_RANKING_FUNCTION="tests.integration.reader.ranking.reading:oldest_first", PYTHONPATH=root
    )

    async def get(user=100, **query):
        async with shared.http.get(f"{server.url}/v1/users/{user}/feed", params=query) as response:
            return response.status, await response.json()

    _, page = await get(order="ranked", limit=2, fields="ids")
    assert [item["id"] for item in page["items"]] == posts[:2] and "body" not in page["items"][0]
    assert await ranked_pages(shared.reader, 100, 9, page["next_cursor"]) == [posts[2:]]
    _, plain = await get(limit=2)
    for query, cause in [
        ({"cursor": page["next_cursor"]}, "cursor"),
        ({"cursor": plain["next_cursor"], "order": "ranked"}, "same order"),
        ({"order": "best"}, "newest or ranked"),
        ({"suggest": "yes"}, "false or true"),
    ]:
        status, problem = await get(**query)
        assert status == 400 and cause in problem["detail"]
    assert (await get(102))[1]["items"] == []
    assert [item["suggested"] for item in (await get(102, suggest="true", limit=2))[1]["items"]] == [True, True]
    assert await server.stop() == 0
