"""Commit to feed on any edge list: lines of `FOLLOWER FOLLOWEE`, `#` comments, plain or gzipped."""

import gzip
import random

from benchmarks.fanout import audiences_of
from benchmarks.recipe import Recipe
from benchmarks.world import Row, check_exact, post_each, until_delivered, users, warm

MAX_READERS, POSTS = 100_000, 5000


def read_edges(path):
    """Read an edge list. Accounts are renumbered from 1, and self-loops are dropped."""
    numbers, edges = {}, set()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        for place, line in enumerate(file, 1):
            names = line.partition("#")[0].replace(",", " ").split()
            if len(names) == 1:
                raise SystemExit(f"{path}, line {place}: expected a follower and a followee")
            if names and names[0] != names[1]:
                edges.add(tuple(numbers.setdefault(name, len(numbers) + 1) for name in names[:2]))
    if not edges:
        raise SystemExit(f"{path} has no edges")
    return len(numbers), sorted(edges)


async def run(bench):
    accounts, edges = read_edges(bench.edges)

    async def load(connection):
        await connection.execute(users(accounts))
        await connection.copy_records_to_table("follows", records=edges)

    chance, followers = random.Random(4), sorted({follower for follower, _ in edges})
    readers = set(chance.sample(followers, min(len(followers), bench.scaled(MAX_READERS))))
    authors = [followee for _, followee in chance.choices(edges, k=bench.scaled(POSTS))]  # the followed post more
    async with bench.site(load) as site:
        await site.start_worker()
        await warm(site, readers)
        sizes = dict(
            await site.db.fetch(
                "SELECT followee_id, count(*) FROM follows WHERE follower_id = ANY ($1) GROUP BY 1", readers
            )
        )
        inserts = sum(sizes.get(author, 0) for author in authors)
        rate = inserts / await until_delivered(site, post_each(site, authors))
        recipe = Recipe(site.values["redis_url"], site.name)
        theirs = recipe.rate(
            [each for author in authors[: len(authors) // 4] for each in await audiences_of(site, [author])]
        )
        recipe.clear()
        await check_exact(site, readers, sample=200)
        measure = f"Commit to feed, inserts/s, {len(edges):,} edges, {inserts / len(authors):.0f} inserts a post"
        yield Row(measure, f"{rate:,.0f}", f"{theirs:,.0f}, the recipe", rate / theirs)
