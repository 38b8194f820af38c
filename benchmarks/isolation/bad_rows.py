"""A post on which a rule raises an error, in delivery, rebuilds, pages, its audience and an audit."""

import asyncio

from benchmarks.isolation.probes import describe_delays, describe_reads, metric, post_beside, read_beside
from benchmarks.world import Row, check_exact, users, warm
from pipeline.dev.demo.application import PROMISED_FEED

FOLLOWERS, COLD = 1000, 20  # of the post's author: those with a cached feed, and those without one for each rule
AUTHOR = 1
RULES = ("candidate", "visible")

_CONFIG = """[mapping.posts]
candidate = "p.deleted_at IS NULL AND NOT p.is_private AND p.is_candidate::boolean"
visible = "p.is_visible::boolean"
"""
_QUERY = PROMISED_FEED.replace("ORDER BY", "AND p.is_candidate = 'yes' AND p.is_visible = 'yes' ORDER BY")


def _load(last_user):
    return f"""{users(last_user)}
        ALTER TABLE posts ADD is_candidate text NOT NULL DEFAULT 'yes', ADD is_visible text NOT NULL DEFAULT 'yes';
        INSERT INTO follows SELECT generate_series(2, {last_user}), {AUTHOR};
        INSERT INTO posts (author_id) SELECT {AUTHOR} FROM generate_series(1, 50);"""


async def _named_by(site, processes, user, post):
    """Which of the log, a metric and `explain` name the post and its error."""
    row = f"post {post}"
    logged = [line for each in processes for line in each.logged("a rule failed on a row, and fails closed")]
    counts = [await metric(site, each, "rule_errors_total", row=row, sqlstate="22P02") for each in processes]
    places = {
        "log": any(line["row"] == row and "maybe" in line["error"] for line in logged),
        "metric": any(counts),
        "explain": "maybe" in (await site.fanline("explain", user, post)).out,
    }
    return ", ".join(place for place, names_it in places.items() if names_it) or "nothing"


async def _measure(site, worker, server, rule, cached, cold):
    label, epoch = f"A row that fails `{rule}`", await site.epoch()
    rebuilds = await metric(site, server, "rebuilds_total", kind="feed")
    post = await site.db.fetchval(f"INSERT INTO posts (author_id, is_{rule}) VALUES ({AUTHOR}, 'maybe') RETURNING id")
    paths = [f"/v1/posts/{post}/audience", *(f"/v1/users/{user}/feed" for user in [*cold, *cached])]
    load = asyncio.ensure_future(asyncio.sleep(3))
    delays, reads = await asyncio.gather(
        post_beside(load, site, server, AUTHOR, [cached[0], cached[-1]]), read_beside(load, server, paths)
    )
    yield Row(f"{label}: the author's next posts", describe_delays(delays), goal="worst 1 s")
    yield Row(f"{label}: its audience, cold and cached pages", describe_reads(reads), goal="0 failed")
    rebuilds = await metric(site, server, "rebuilds_total", kind="feed") - rebuilds - len(cold)
    found = f"{rebuilds}, and the epoch {'stayed' if await site.epoch() == epoch else 'rose'}"
    yield Row(f"{label}: cached feeds rebuilt", found, goal="0")
    named_by = await _named_by(site, [worker, server], cached[0], post)
    yield Row(f"{label}: named by", named_by, goal="log, metric, explain")
    await check_exact(site, [*cached, *cold])
    audit = await site.fanline("audit")
    await site.db.execute(f"UPDATE posts SET is_{rule} = 'yes' WHERE id = $1", post)
    await check_exact(site, [*cached, *cold])
    found = f"exact with it hidden and once it is fixed; `audit` exits {audit.code}"
    yield Row(f"{label}: sampled feeds", found, goal="exact; 0")


async def run(bench):
    cached = range(2, 2 + bench.scaled(FOLLOWERS))
    cold = range(cached.stop, cached.stop + COLD * len(RULES))
    async with bench.site(_load(cold[-1]), config=_CONFIG, query=_QUERY) as site:
        worker, server = await site.start_worker(), await site.start_server()
        await site.wait()
        await warm(site, cached)
        for number, rule in enumerate(RULES):
            async for row in _measure(site, worker, server, rule, cached, cold[number :: len(RULES)]):
                yield row
