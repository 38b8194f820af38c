"""Times every other operation and command, at one size and at ten times that size."""

from benchmarks.world import Row, check_exact, post_each, timed, until_delivered, users, warm


def _load(size):
    """Return SQL for four accounts with 50 posts each, of which the first three have `size` followers."""
    return f"""{users(size + 10)}
        INSERT INTO follows SELECT n, a FROM generate_series(11, {size + 10}) n, generate_series(1, 3) a;
        INSERT INTO posts (author_id, created_at) SELECT a, now() - interval '2 days' + n * interval '1 s'
        FROM generate_series(1, 50) n, generate_series(1, 4) a;"""


async def _command(site, *args):
    result = await site.fanline(*args)
    if result.code:
        raise SystemExit(f"fanline {' '.join(map(str, args))} failed: {result.out} {result.err}")


async def _measure(bench, size):
    readers = range(11, size + 11)
    async with bench.site(_load(size)) as site:
        await site.start_worker()
        found = {"Building N feeds": await timed(warm(site, readers))}
        found["20 posts to N followers"] = await until_delivered(site, post_each(site, [1, 2] * 10))
        for label, statement in {
            "Backfill of N follows": f"INSERT INTO follows SELECT generate_series(11, {size + 10}), 4",
            "Cleanup of 10 deleted posts": "DELETE FROM posts WHERE id > (SELECT max(id) - 10 FROM posts)",
            "Cleanup of N unfollows": "DELETE FROM follows WHERE followee_id = 4",
            "N posts in one transaction": f"INSERT INTO posts (author_id) SELECT generate_series(11, {size + 10})",
            "N updates of a counter": "UPDATE posts SET body = 'edited' WHERE author_id > 10",
        }.items():
            found[label] = await until_delivered(site, site.db.execute(statement))
        found["A change of mode, by `fanline pin`"] = await until_delivered(site, _command(site, "pin", 3, "pull"))
        for args in ("replay changes --from-start --execute", "audit", "advise", "status", "doctor", "wait", "--help"):
            found[f"`fanline {args}`"] = await timed(_command(site, *args.split()))
        await check_exact(site, readers)
        return found


async def run(bench):
    size = bench.scaled(1500)
    small, large = await _measure(bench, size), await _measure(bench, 10 * size)
    for label in small:
        yield Row(label, f"{large[label]:.2f} s at N = {10 * size:,}", f"{small[label]:.2f} s at {size:,}")
