"""The promises, and what must hold of Redis, checked against the independent query."""

from contextlib import asynccontextmanager

from pipeline.dev.demo.application import PROMISED_FEED
from pipeline.domain.cached_list import cap_of
from pipeline.stores.redis.keys import Keys, Kind
from tests.simulation.application import CROWD
from tests.support.starter_sites import keys_of

_AT_THIS_MOMENT = PROMISED_FEED.replace("now()", "clock_timestamp()")


class Wrong(AssertionError):
    """A page showed a post that the query hides, or showed one twice."""


class Missing(AssertionError):
    """The workers had caught up, and a walk differed from the query."""


class Uncached(AssertionError):
    """A first page came from SQL although the cache should have served it, so its being exact proves nothing."""


class Leaked(AssertionError):
    """Redis holds a key that no read made, or one without bounds."""


@asynccontextmanager
async def never_wrong(site, user):
    """Check that the ids added to the yielded list were all visible before or after the one commit beside the read."""
    shown = []
    async with site.db.acquire() as connection, connection.transaction(isolation="repeatable_read", readonly=True):
        await connection.execute("SELECT 1")
        yield shown
        before = {str(row[0]) for row in await connection.fetch(_AT_THIS_MOMENT, user)}
    if len(set(shown)) < len(shown):
        raise Wrong(f"user {user} was shown a post twice: {shown}")
    if (doubtful := set(shown) - before) and (hidden := doubtful - set(await site.expected(user))):
        raise Wrong(f"user {user} was shown {hidden}")


async def never_missing(site, user, limit, tally):
    """Check that a user's pages equal the query. It tries again if a post fell due or a mute ended meanwhile."""
    expected = await site.expected(user)
    while True:
        walked, cursor = [], None
        while True:
            page = await site.reader.read(user, limit=limit, cursor=cursor)
            tally[f"page from {page.source}"] += 1
            walked += [item["id"] for item in page.items]
            if (cursor := page.next_cursor) is None:
                break
            assert len(page.items) == limit
        before, expected = expected, await site.expected(user)
        if before == expected:
            break
    if extra := set(walked) - set(expected):
        raise Wrong(f"user {user} was shown {extra}")
    if walked != expected:
        raise Missing(f"user {user} lacks {set(expected) - set(walked)}: walked {walked}, expected {expected}")
    if not await site.uses_the_cache(user):
        raise Uncached(f"user {user}'s first page is not from the cache")
    tally["exact walk"] += 1


async def nothing_leaks(site):
    for key in await keys_of(site):
        if int(Keys.owner(key.encode())) in CROWD or await site.redis.ttl(key) == -1:
            raise Leaked(f"no read made {key}")
        members = [] if Kind.PULL_LIST in key.split(":") else await site.redis.lrange(key, 0, -1)
        if members and len(members) > cap_of(members[0][1:], site.values["feed_cap"]):
            raise Leaked(f"{key} is over the cap")
