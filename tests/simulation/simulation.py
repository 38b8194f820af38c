"""Rounds of random writes, reads and faults. Each ends with every reader's feed compared with the query."""

import asyncio
from collections import Counter, deque
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from random import Random
from unittest import mock

import asyncpg

from pipeline.domain import refresh
from pipeline.stores.redis.keys import Kind
from tests.simulation import checks
from tests.simulation.application import AUTHORS, KINDS, READERS, Application
from tests.simulation.pipelines import Stepped, Workers
from tests.simulation.refreshing import LATE_COMMIT_SECONDS, RefreshingClient
from tests.support.waiting import eventually

FAULTS = ("evict", "long_transaction", "spoil", "truncate", "evict", "long_transaction", "evict")
_WRITES_A_HALF = 12
_REFUSED = (asyncpg.IntegrityConstraintViolationError, asyncpg.LockNotAvailableError)


class Simulation:
    """A seeded run on a site. `tally` counts what really happened, so a write counts only if it changed a row."""

    def __init__(self, site, seed):
        self.site, self.seed, self.random = site, seed, Random(seed)
        self.tally, self.rounds, self.recent = Counter(), 0, deque(maxlen=80)
        self._application = Application(self.random, site.db)
        self._client = RefreshingClient(site, READERS[0], Random(f"refresh {seed}"), self.tally)
        self._deck, self._undoes, self._pulled = [], [], set()

    @classmethod
    @asynccontextmanager
    async def open(cls, site, seed):
        """Start a run. If the site has no workers, the stages are stepped in this process."""
        simulation = cls(site, seed)
        async with AsyncExitStack() as stack:
            stack.enter_context(mock.patch.object(refresh, "LATE_COMMIT_SECONDS", LATE_COMMIT_SECONDS))
            simulation._writer = await asyncpg.connect(site.url, server_settings={"lock_timeout": "50ms"})
            stack.callback(simulation._writer.terminate)
            simulation._pipeline = Workers(site)
            if not site.workers:
                stepped = Stepped.open(site, Random(f"order {seed}"), simulation.tally)
                simulation._pipeline = await stack.enter_async_context(stepped)
            await simulation._application.populate()
            await simulation._check()
            yield simulation

    async def round(self):
        """Run writes, a fault, more writes and a check. Later writes undo some that stages may still be acting on."""
        try:
            await self._half([])
            await self._pipeline.advance()
            await getattr(self, f"_{FAULTS[self.rounds % len(FAULTS)]}")()
            undoes, self._undoes = self._undoes, []
            await self._half([undo for undo in undoes if self.random.random() < 0.7])
            await self._check()
        except AssertionError as error:
            error.add_note("\n".join([f"seed {self.seed}, round {self.rounds}, after:", *self.recent]))
            raise
        self.rounds += 1

    async def _half(self, undoes):
        self._undoes.clear()
        for undo in undoes:
            await self._beside_a_read(self._execute("undo", undo, self._writer))
        for _ in range(_WRITES_A_HALF):
            await self._beside_a_read(await self._next_write(self._writer))
        await self._writer.execute(self._application.sign_up())

    async def _next_write(self, connection):
        """Return the next write. Its kind is dealt from a shuffled deck, so that a short run includes every kind."""
        if not self._deck:
            self._deck = [kind for kind, often in KINDS.items() for _ in range(often)]
            self.random.shuffle(self._deck)
        kind = self._deck.pop()
        if kind == "copy":
            return self._execute(kind, self._application.rows_to_copy(), connection)
        statement, undo = await getattr(self._application, kind)()
        self._undoes += [undo] if undo else []
        return self._execute(kind, statement, connection)

    async def _execute(self, kind, statement, connection):
        self.recent.append(str(statement))
        try:
            async with connection.transaction():
                if kind == "copy":
                    columns = ["id", "author_id", "created_at"]
                    status = await connection.copy_records_to_table("posts", records=statement, columns=columns)
                else:
                    status = await connection.execute(statement)
        except _REFUSED:
            return
        if not status.endswith(" 0"):
            self.tally[kind] += 1
            self.tally["write"] += 1

    async def _beside_a_read(self, write):
        user, limit = self.random.choice(READERS), self.random.choice([1, 3, 5, 20])
        async with checks.never_wrong(self.site, user) as shown:
            page, _ = await asyncio.gather(self.site.reader.read(user, limit=limit), write)
            shown += [item["id"] for item in page.items]
        self.tally["read beside a write"] += 1
        await self._client.after_a_commit()

    async def _check(self):
        """Check every reader's feed, then commit a post that is older than one the refreshing client already has."""
        first, late = self._application.overtaking_posts(READERS[0])
        await self._execute("overtaking post", first, self._writer)
        await self._client.after_a_commit()
        started = await self.site.db.fetchval("SELECT clock_timestamp()")
        await self._pipeline.finish()
        await self.site.db.execute(
            f"UPDATE {self.site.name}.state SET delivered_at = greatest(delivered_at, $1)", started
        )
        await self._client.check()
        for user in READERS:
            await checks.never_missing(self.site, user, self.random.choice([3, 7, 7, 40]), self.tally)
        await checks.nothing_leaks(self.site)
        pulled = await self.site.postgres.modes.pulled_among(list(AUTHORS))
        self.tally.update({"became pulled": len(pulled - self._pulled), "became pushed": len(self._pulled - pulled)})
        self._pulled = pulled
        await self._execute("overtaken post", late, self._writer)
        await self._client.after_a_commit()

    # Faults

    async def _evict(self):
        owners = {Kind.FEED: READERS, Kind.PULL_LIST: READERS, Kind.TIMELINE: AUTHORS[:3]}
        for kind, some in owners.items():
            key = self.site.key(self.random.choice(some), kind)
            self.recent.append(f"evict {key}")
            self.tally["eviction"] += await self.site.redis.delete(key)

    async def _long_transaction(self):
        """Run a transaction whose posts are dated before other writes, and committed after them."""
        async with self.site.db.acquire() as connection:
            transaction = connection.transaction()
            await transaction.start()
            await connection.execute("SET LOCAL lock_timeout = '50ms'")
            for _ in range(4):
                await (await self._next_write(connection))
                await self._beside_a_read(await self._next_write(self._writer))
            await self._beside_a_read(transaction.commit())
        self.tally["long transaction"] += 1

    async def _spoil(self):
        self.recent.append("spoil a record")
        await self._pipeline.spoil_a_record()

    async def _truncate(self):
        tables = self.random.choice(["posts", "follows", "posts, follows, blocks", "users CASCADE"])
        self.recent.append(f"TRUNCATE {tables}")
        await eventually(lambda: self._unless_deadlocked(f"TRUNCATE {tables}"))
        await self._client.after_a_commit()
        await self._application.populate()
        await self._client.after_a_commit()
        self.tally["truncate"] += 1

    async def _unless_deadlocked(self, statement):
        """Run a statement, or return None if it deadlocked with a worker's query that locks tables in another order."""
        with suppress(asyncpg.DeadlockDetectedError):
            return await self.site.db.execute(statement)
        return None
