"""`fanline audit`: a sample of cached feeds against SQL. A hole counts only if it outlives the pipeline's backlog."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from itertools import islice
from typing import NamedTuple

import msgspec
import structlog

from pipeline import metrics
from pipeline.domain.ids import Id
from pipeline.errors import BadInput, FanlineError, Unavailable
from pipeline.ops.comparing import Comparison, Hole
from pipeline.ops.rate_limit import Progress
from pipeline.ops.rebuild import rebuild_feed, rebuild_timelines
from pipeline.ops.wait import wait
from pipeline.stores.backend import Backend
from pipeline.stores.redis.keys import Kind

_POOL = 100_000  # keys that a sample is drawn from, in Redis's own hash order
_SPARES = 20  # feeds drawn for each one wanted, since after the epoch rises most are outdated
_A_STEP = 200
_CONFIRMATIONS = 2  # a post that is deleted and restored during one can be in flight both before and after
_MAX_MISSES_SHOWN = 100


class Options(NamedTuple):
    sample: int
    repair: bool
    timeout: float


class Miss(msgspec.Struct):
    user_id: str
    lacking_in: str
    author_id: str
    post_id: str | None


class Audit(msgspec.Struct):
    """`skipped` feeds were outdated or being built. `unconfirmed` ones differ, but the pipeline did not catch up."""

    audited: int = 0
    skipped: int = 0
    incomplete: int = 0
    repaired: int = 0
    unconfirmed: int = 0
    unconfirmed_because: str | None = None
    misses: list[Miss] = []

    @property
    def ok(self) -> bool:
        return self.incomplete == self.repaired and not self.unconfirmed


async def audit(backend: Backend, options: Options, progress: Progress) -> Audit:
    async with aclosing(_samples(backend, options.sample * _SPARES)) as samples:
        return await _audit(backend, await anext(samples), options, progress)


async def keep_auditing(backend: Backend, options: Options, interval: float, tell: Callable[[Audit], None]) -> None:
    """Goes through every cached feed in turn, and outlives any outage."""
    while True:
        try:
            async with aclosing(_samples(backend, options.sample)) as samples:
                async for users in samples:
                    tell(await _audit(backend, users, options, lambda done, total: None))
                    await asyncio.sleep(interval)
        except Unavailable as error:
            structlog.get_logger().warning("could not audit", error=str(error))
            await asyncio.sleep(interval)


async def _samples(backend: Backend, size: int) -> AsyncGenerator[list[Id], None]:
    """One pass over the cached feeds. There is always a first sample, even if it is empty."""
    empty = True
    async for keys in backend.cache.client.scan(backend.cache.keys.pattern(Kind.FEED), max(_POOL, size)):
        users = set()
        for key in keys:
            with suppress(BadInput, UnicodeError):
                users.add(backend.postgres.queries.layout.user_ids.parse(backend.cache.keys.owner(key)))
        pool = random.sample(list(users), len(users))
        for start in range(0, len(pool), size):
            empty = False
            yield pool[start : start + size]
    if empty:
        yield []


async def _audit(backend: Backend, users: list[Id], options: Options, progress: Progress) -> Audit:
    report, suspects = Audit(), set[Hole]()
    rest = iter(users)
    while some := list(islice(rest, min(_A_STEP, options.sample - report.audited))):
        found = await Comparison(backend).run(some)
        report.audited += len(found.compared)
        report.skipped += len(some) - len(found.compared)
        suspects |= found.holes
        progress(report.audited, min(options.sample, len(users) - report.skipped))
    confirmed = await _confirm(backend, suspects, options.timeout, report)
    report.incomplete, report.misses = len(_users_of(confirmed)), _misses(confirmed)
    metrics.AUDITED_FEEDS.inc(report.audited)
    metrics.AUDIT_MISSES.inc(report.incomplete)
    if options.repair and confirmed:
        report.repaired = report.incomplete - len(_users_of(await _repair(backend, confirmed)))
    return report


async def _confirm(backend: Backend, suspects: set[Hole], timeout: float, report: Audit) -> set[Hole]:
    for _ in range(_CONFIRMATIONS):
        if not suspects:
            break
        try:
            await wait(backend.settings, timeout, backend.postgres)
        except FanlineError as error:
            report.unconfirmed, report.unconfirmed_because = len(_users_of(suspects)), str(error)
            return set()
        suspects = await _still(backend, suspects)
    return suspects


async def _repair(backend: Backend, holes: set[Hole]) -> set[Hole]:
    """Returns those that remain, in whichever build of their window."""
    for user in {hole.user for hole in holes if hole.place != "timeline"}:
        await rebuild_feed(backend, user)
    await rebuild_timelines(backend, list({hole.author for hole in holes if hole.place == "timeline"}))
    now = {hole._replace(token=b"") for hole in (await Comparison(backend).run(_users_of(holes))).holes}
    return {hole for hole in holes if hole._replace(token=b"") in now}


async def _still(backend: Backend, holes: set[Hole]) -> set[Hole]:
    return holes & (await Comparison(backend).run(_users_of(holes))).holes


def _users_of(holes: set[Hole]) -> list[Id]:
    return list({hole.user for hole in holes})


def _misses(holes: set[Hole]) -> list[Miss]:
    first = sorted(holes, key=lambda hole: (int(hole.user), hole.place, int(hole.post or 0)))[:_MAX_MISSES_SHOWN]
    return [Miss(str(user), place, str(by), None if post is None else str(post)) for user, place, _, by, post in first]
