"""A post is announced once, when it is first published: at its insert, from a draft, or when its date comes."""

from itertools import count

import pytest

from tests.support.sabotage import spawn_sabotaged
from tests.support.starter_sites import STARTER, open_site
from tests.support.waiting import eventually

_AUTHORS = count(1000, 100)


@pytest.fixture(scope="module")
async def site(stack, tmp_path_factory):
    async with open_site(stack.env(), tmp_path_factory.mktemp("publishing"), identity="DEFAULT") as site:
        yield site


class Blog:
    """An author, and one follower who has a cached feed."""

    def __init__(self, site):
        self.site, self.author = site, next(_AUTHORS)
        self.reader = self.author + 1

    async def insert(self, draft=False, ahead="0"):
        statement = """INSERT INTO posts (author_id, is_private, created_at)
            VALUES ($1, $2, now() + $3::text::interval) RETURNING id::text"""
        return await self.site.db.fetchval(statement, self.author, draft, ahead)

    async def update(self, change):
        await self.site.db.execute(f"UPDATE posts SET {change} WHERE author_id = $1", self.author)

    async def events(self, kind="post.published"):
        events = await self.site.events(kind)
        return sorted(event["post_id"] for event in events if event["author_id"] == str(self.author))

    async def announced(self):
        await self.site.wait()
        await self.site.assert_exact(self.reader)
        published = await self.events()
        assert await self.events("feed.added") == published
        return published

    async def control(self, command, stage):
        worker = self.site.workers[-1]
        heeded = len(worker.logged("pauses changed"))
        await self.site.fanline(command, stage)
        await eventually(lambda: len(worker.logged("pauses changed")) > heeded)


@pytest.fixture
async def blog(site):
    blog = Blog(site)
    await site.follow(blog.reader, blog.author)
    await site.wait()
    await site.assert_exact(blog.reader)
    return blog


@pytest.mark.parametrize("age", ["0", "-30 days"])
async def test_a_draft_is_announced_when_it_is_published_and_not_when_it_is_restored(blog, age):
    post = await blog.insert(draft=True, ahead=age)
    await blog.update("likes = 1")
    assert await blog.announced() == []
    for change in ("is_private = false", "likes = 2", "deleted_at = now()", "deleted_at = NULL"):
        await blog.update(change)
        assert await blog.announced() == [post]


async def test_a_scheduled_post_is_announced_when_its_date_comes_or_is_moved(blog, site):
    soon, later, never = [await blog.insert(ahead=ahead) for ahead in ("2 s", "1 day", "1 day")]
    await site.db.execute(f"DELETE FROM posts WHERE id = {never}")
    await eventually(blog.events)
    assert await site.db.fetchval(f"SELECT created_at <= now() FROM posts WHERE id = {soon}")
    assert await blog.announced() == [soon]
    await site.db.execute(f"UPDATE posts SET created_at = now() WHERE id = {later}")
    assert await blog.announced() == sorted([soon, later])
    assert not await site.db.fetch(f"SELECT FROM {site.name}.held_posts WHERE post_id = ANY ($1)", [soon, later, never])


async def test_an_old_draft_is_told_from_an_import_though_it_changed_before_a_worker_saw_it(blog, site):
    await blog.control("pause", "posts")
    draft = await blog.insert(draft=True, ahead="-3 years")
    await blog.insert(ahead="-25 hours")
    recent = await blog.insert(ahead="-23 hours")
    await blog.update("is_private = false")
    hidden_import = await blog.insert(ahead="-3 years")
    await site.db.execute(f"UPDATE posts SET deleted_at = now() WHERE id = {hidden_import}")
    await blog.control("resume", "posts")
    assert await blog.announced() == sorted([draft, recent])
    await blog.update("deleted_at = NULL")
    assert await blog.announced() == sorted([draft, recent])


async def test_a_post_that_is_withdrawn_on_its_way_is_announced_when_it_returns(blog, site):
    await blog.control("pause", "deliver")
    chunks = len(await site.records("chunks"))
    post = await blog.insert()

    async def is_queued():
        return len(await site.records("chunks")) > chunks

    await eventually(is_queued)
    await blog.update("is_private = true")
    await blog.control("resume", "deliver")
    assert await blog.announced() == []
    await blog.update("is_private = false")
    assert await blog.announced() == [post]


async def test_a_replay_announces_nothing_and_uses_up_no_draft(blog, site):
    post = await blog.insert(draft=True)
    await site.wait()
    await blog.control("pause", "posts")
    await blog.update("is_private = false")
    assert (await site.fanline("replay", "cdc.public.posts", "--from-start", "--execute")).code == 0
    assert await blog.events() == []
    await blog.control("resume", "posts")
    assert await blog.announced() == [post]


async def test_a_draft_is_forgotten_after_90_days_and_one_published_during_a_gap_is_not(blog, site):
    old, recent = [await blog.insert(draft=True) for _ in range(2)]
    await site.wait()
    held = f"{site.name}.held_posts"
    await site.db.execute(f"UPDATE {held} SET held_at = now() - interval '91 days' WHERE post_id = '{old}'")
    await site.db.execute(
        f"""ALTER PUBLICATION {site.name} DROP TABLE posts;
            UPDATE posts SET is_private = false WHERE id = {recent};
            ALTER PUBLICATION {site.name} ADD TABLE posts"""
    )
    await site.postgres.state.raise_epoch("a gap")
    assert await eventually(blog.events) == [recent]
    await blog.update("is_private = false")
    await site.wait()
    assert await blog.events() == [recent]
    await site.assert_exact(blog.reader)


async def test_a_worker_that_dies_with_a_claimed_post_loses_no_announcement(blog, site):
    post = await blog.insert(draft=True)
    await site.wait()
    await site.stop_workers()
    await blog.update("is_private = false")
    doomed = await spawn_sabotaged(site, "kill", "pipeline.stages.scheduler:Scheduler", "_rows")
    assert await doomed.exit_code() == -9
    assert await site.db.fetchval(f"SELECT claimed_until FROM {site.name}.held_posts WHERE post_id = '{post}'")
    await site.start_worker()
    assert await blog.announced() == [post]


async def test_init_records_the_posts_that_are_already_scheduled(new_site):
    site = await new_site(schema=STARTER, init=False)
    await site.follow(1, 2)
    await site.post(2)
    post = await site.db.fetchval(
        "INSERT INTO posts (author_id, created_at) VALUES (2, '2999-01-01') RETURNING id::text"
    )
    await site.init()
    await site.start_worker()
    await site.wait()
    await site.db.execute("UPDATE posts SET created_at = now() + interval '0.5 s'")
    assert [event["post_id"] for event in await eventually(lambda: site.events("post.published"))] == [post]
