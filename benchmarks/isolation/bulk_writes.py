"""Live posts beside an import and a mass update, on the default replica identity, with every feed cached."""

import asyncio
import time
from collections import Counter

import orjson

from benchmarks.isolation.probes import describe_delays, metric, post_beside
from benchmarks.world import Row, check_exact, timed, users, warm
from schemas.topics import Topic

POSTS, AUTHORS, READERS, FIRST_LIKES = 50_000, 5000, 6000, 500
ROWS_PER_SECOND, ROWS_PER_TRANSACTION = 5000, 1000
AUDIENCE = 40  # of each author whose posts are imported or updated
SMALL, LARGE, IMPORTER, ONLY_FOLLOWER = range(100_001, 100_005)
IMPORTED, UPDATED = 200_000, 300_000  # the first author of each group


def _load(readers, authors, posts):
    """Return SQL for the data.

    Half of the readers follow the imported authors, and their feeds start empty, so the imports really enter them.
    """
    half = readers // 2
    return f"""{users(readers)}
        INSERT INTO users (id) SELECT generate_series({SMALL}, {ONLY_FOLLOWER})
            UNION ALL SELECT first + generate_series(0, {authors - 1}) FROM unnest(ARRAY[{IMPORTED}, {UPDATED}]) first;
        ALTER TABLE posts ADD like_count int NOT NULL DEFAULT 0, REPLICA IDENTITY DEFAULT;
        INSERT INTO follows VALUES ({ONLY_FOLLOWER}, {SMALL});
        INSERT INTO follows SELECT generate_series(1, {readers}), {LARGE};
        INSERT INTO follows SELECT generate_series(1, {half}), {IMPORTER};
        INSERT INTO follows SELECT DISTINCT base + 1 + (a * {AUDIENCE} + n)::int8 * 7919 % {half}, first + a
        FROM generate_series(0, {authors - 1}) a, generate_series(1, {AUDIENCE}) n,
             (VALUES ({IMPORTED}, 0), ({UPDATED}, {half})) groups (first, base);
        INSERT INTO posts (author_id, body, created_at)
        SELECT {UPDATED} + n % {authors}, 'a post', now() - interval '1 h' - ({posts} - n) * interval '10 s'
        FROM generate_series(1, {posts}) n;"""


def _import(author, years):
    return f"""INSERT INTO posts (author_id, body, created_at)
        SELECT {author}, 'an old post', now() - interval '{years} years' + n * interval '1 min'
        FROM generate_series($1::int, $2::int) n"""


_LIKE = "UPDATE posts SET like_count = like_count + 1 WHERE id BETWEEN $1 AND $2"


async def _write(site, statement, rows):
    """Write at the goal's rate, and wait for the workers. Returns the rate reached, and the seconds of that wait."""
    started = time.perf_counter()
    for first in range(1, rows + 1, ROWS_PER_TRANSACTION):
        last = min(rows, first + ROWS_PER_TRANSACTION - 1)
        await site.db.execute(statement, first, last)
        await asyncio.sleep(max(0, started + last / ROWS_PER_SECOND - time.perf_counter()))
    return rows / (time.perf_counter() - started), await timed(site.wait(600))


async def _count_events(site, live_posts):
    """Count the events about anything but the live posts, and the live posts that were announced exactly once."""
    others, announced = 0, Counter()
    for record in await site.records(Topic.FEED_UPDATES):
        post = orjson.loads(record.value).get("post_id")
        others += post not in live_posts
        announced[post] += ("ce_type", b"fanline.post.published") in record.headers
    return others, sum(announced[post] == 1 for post in live_posts)


async def run(bench):
    posts, authors, count, likes = map(bench.scaled, (POSTS, AUTHORS, READERS, FIRST_LIKES))
    readers, live_posts = range(1, count + 1), set()
    async with bench.site(_load(count, authors, posts + likes)) as site:
        worker, server = await site.start_worker(), await site.start_server()
        await warm(site, [*readers, ONLY_FOLLOWER])
        await site.wait(600)
        in_every_chunk = [*readers[:: site.settings.chunk_size], readers[-1]]

        async def beside(label, work):
            load = asyncio.ensure_future(work)
            small, large = await asyncio.gather(
                post_beside(load, site, server, SMALL, [ONLY_FOLLOWER]),
                post_beside(load, site, server, LARGE, in_every_chunk),
            )
            live_posts.update(small, large)
            await site.wait(600)
            return load.result(), [
                Row(f"{label}: a live post to {audience}", describe_delays(delays), goal="worst 1 s")
                for audience, delays in (("1 follower", small), (f"{count:,} followers", large))
            ]

        for row in (await beside("No load", asyncio.sleep(2)))[1]:
            yield row
        for label, statement in {
            f"Import of {posts:,} posts by {authors:,} authors": _import(f"{IMPORTED} + n % {authors}", 3),
            f"Import of {posts:,} posts by one author with {count // 2:,} followers": _import(IMPORTER, 2),
            f"Update of {posts:,} posts": _LIKE,
        }.items():
            (rate, backlog), rows = await beside(label, _write(site, statement, posts))
            found = f"{rate:,.0f} rows/s, then {backlog:.1f} s to catch up"
            for row in (Row(label, found, goal=f"{ROWS_PER_SECOND:,} rows/s"), *rows):
                yield row
            await check_exact(site, readers, sample=10)
        if await site.is_pulled(LARGE):
            raise SystemExit("the large author was pulled, so their posts measured no fan-out")

        before = await metric(site, worker, "feed_inserts_total")
        await site.db.execute(_LIKE, posts + 1, posts + likes)
        await site.wait(600)
        inserts = await metric(site, worker, "feed_inserts_total") - before
        beside_it = f"{likes * min(AUDIENCE, count // 2):,}, if each were fanned out"
        yield Row(f"Inserts caused by the first like on {likes:,} posts", f"{inserts:,}", beside_it, goal="near 0")
        others, once = await _count_events(site, live_posts)
        yield Row("Events about imported or updated posts", f"{others:,}", goal="0")
        yield Row("Live posts announced exactly once", f"{once} of {len(live_posts)}", goal="all")
        await check_exact(site, readers, sample=50)
        yield Row("Sampled feeds, 400 posts deep, after each load and at the end", "exact", goal="exact")
