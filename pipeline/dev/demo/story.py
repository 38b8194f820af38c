"""The demo's acts. Each writes only to the application's tables, and reports what it then saw."""

import asyncio
import time
from itertools import pairwise

from pipeline.dev.demo.board import Band, Step, duration
from pipeline.dev.demo.cast import CELEBRITY, FIRST_READER, LARGE, RISING, strangers_to
from pipeline.dev.demo.scene import Scene
from pipeline.dev.demo.timing import ticks, time_posts_during
from pipeline.errors import FanlineError

_CELEBRITY_POSTS_A_SECOND = 20
_BURST_EVERY = 40  # of the celebrity's posts
_BURST = 6  # posts by each large account
_FOLLOWS_A_COMMIT = 500
_FEEDS_LOOKED_INTO = 200


async def quiet(scene: Scene) -> None:
    async def idle(step: Step) -> None:
        while step.done < scene.cast.quiet_seconds:
            await asyncio.sleep(0.1)
            step.done = time.monotonic() - step.started

    with scene.board.step("Time ordinary posts, from commit to visible over HTTP", scene.cast.quiet_seconds) as step:
        await time_posts_during(scene, "quiet", idle(step))


async def storm(scene: Scene) -> None:
    count = round(scene.cast.storm_seconds * _CELEBRITY_POSTS_A_SECOND)
    with scene.board.step("A celebrity storm", count) as step:
        await time_posts_during(scene, "in the storm", _rage(scene, step, count))


async def _rage(scene: Scene, step: Step, count: int) -> None:
    cast, board, large_posts = scene.cast, scene.board, 0
    before = await scene.client.bulk_inserts()
    async for number in ticks(_CELEBRITY_POSTS_A_SECOND):
        if number == count:
            break
        await scene.app.post(CELEBRITY, f"Storm post {number + 1} of {count}")
        if number % _BURST_EVERY == 0:
            for author in [*LARGE] * _BURST:
                large_posts += 1
                await scene.app.post(author, f"Joining in, post {large_posts}")
        step.done += 1
    await scene.catch_up()
    inserts, seconds = await scene.client.bulk_inserts() - before, time.monotonic() - step.started
    mode = _mode(await scene.is_pulled(CELEBRITY))
    board.note(f"{count} posts to {len(cast.readers):,} followers, {mode}")
    board.note(f"{large_posts} posts to {len(cast.active):,} followers each, through the bulk lane")
    board.figures["The storm"] = f"{count + large_posts} posts, {inserts:,} feed inserts in {duration(seconds)}"


async def band(scene: Scene) -> None:
    cast = scene.cast
    changes = sum(abs(after - before) for before, after in pairwise(cast.band_walk))
    title = f"An account crosses the push/pull band, {cast.push_below:,} to {cast.pull_above:,} followers"
    with scene.board.step(title, changes) as step:
        await time_posts_during(scene, "in follow churn", _cross(scene, step))
    scene.board.band = None


async def _cross(scene: Scene, step: Step) -> None:
    walk, board, modes = scene.cast.band_walk, scene.board, []
    now = board.band = Band(walk[0], await scene.is_pulled(RISING))
    for target in walk:
        while now.followers != target:
            followers = now.followers + max(-_FOLLOWS_A_COMMIT, min(_FOLLOWS_A_COMMIT, target - now.followers))
            change = scene.app.follow if followers > now.followers else scene.app.unfollow
            await change(scene.cast.fans(*sorted((now.followers, followers))), RISING)
            step.done += abs(followers - now.followers)
            now = board.band = now._replace(followers=followers)
            await asyncio.sleep(0.1)
        for _ in range(2):  # a change of mode is in force by the second post
            await scene.app.post(RISING, f"Now at {target:,} followers")
        await scene.catch_up()
        was, now = now, Band(target, await scene.is_pulled(RISING))
        board.band = now
        board.note(f"{target:>7,} followers: {'stays' if was.pulled == now.pulled else 'becomes'} {_mode(now.pulled)}")
        modes.append(_mode(now.pulled))
    board.figures["The band"] = f"{', '.join(modes)} ({step.done:,} follows changed)"


async def deletion(scene: Scene) -> None:
    with scene.board.step("A large account deletes a post"):
        started = time.monotonic()
        post = await scene.app.post(LARGE[0], "A post to regret")
        await scene.client.seconds_until_shown(FIRST_READER, post, started)
        await scene.catch_up()
        before = await _copies(scene, post)
        await scene.app.delete(post)
        if post in await scene.client.first_page(FIRST_READER):
            raise FanlineError(f"user {FIRST_READER} was shown post {post} after its deletion. This is a bug.")
        await scene.catch_up()
        after = await _copies(scene, post)
    scene.board.note(f"hidden from the very next read; copies in a sample of feeds: {before}, then {after}")


async def _copies(scene: Scene, post: int) -> int:
    reader = scene.reader
    feeds = await reader.cache.lists.feeds(scene.cast.active[:_FEEDS_LOOKED_INTO])
    return sum(post in reader.postgres.queries.layout.entries.post_ids(feed.cached.entries) for feed in feeds if feed)


async def follow(scene: Scene) -> None:
    author = strangers_to(FIRST_READER)[0]
    with scene.board.step("A reader follows a new author"):
        post = await scene.app.post(author, "Written before you followed me")
        await scene.catch_up()
        started = time.monotonic()
        await scene.app.follow([FIRST_READER], author)
        seconds = await scene.client.seconds_until_shown(FIRST_READER, post, started)
    scene.board.note(f"the author's earlier post is in the feed after {duration(seconds)}")


def _mode(pulled: bool) -> str:
    return "pulled" if pulled else "pushed"


ACTS = (quiet, storm, band, deletion, follow)
