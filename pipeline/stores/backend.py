"""Postgres and Redis, opened and checked, with every store over them. It knows nothing of Kafka."""

import asyncio
from typing import Self

import structlog

from pipeline.capture.gaps import Capture
from pipeline.config.settings import Settings
from pipeline.errors import FanlineError, Refused, Unavailable
from pipeline.stores.postgres import rule_objects
from pipeline.stores.postgres.audiences import Audiences
from pipeline.stores.postgres.candidates import Candidates
from pipeline.stores.postgres.catalog import inspect, revision
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.mistakes import refuse
from pipeline.stores.postgres.processes import Processes
from pipeline.stores.postgres.redis_servers import RedisServers
from pipeline.stores.postgres.rereads import Rereads
from pipeline.stores.postgres.rule_checks import rule_mistakes
from pipeline.stores.postgres.state import StateTable
from pipeline.stores.redis.cached_lists import CachedLists
from pipeline.stores.redis.client import RedisClient
from pipeline.stores.redis.keys import Keys
from pipeline.stores.redis.writes import CacheWrites


class Backend:
    def __init__(self, settings: Settings, db: Database, sql: Fragments, tables: object, redis_timeout: float) -> None:
        """`tables` is their revision, as taken before `sql` was written for them."""
        self.settings, self.db, self._revision = settings, db, tables
        self._is_retimed = self._is_altered = False  # kept until a migration has been followed to its end
        self._seen: rule_objects.Seen | None = None
        self._checked_at = 0  # Postgres's time when the rules' functions and types were last found as in `_seen`
        self._checking = asyncio.Lock()
        self._use(sql)
        namespace, cap = settings.namespace, settings.feed_cap
        self.ledger = StateTable(db, namespace, self.layout.rules)
        self.processes = Processes(db, namespace, settings.mapping)
        self.capture = Capture(db, self.ledger, self.layout, settings)
        self.redis = RedisClient(
            settings.address("redis_url"),
            cluster=settings.redis_cluster,
            timeout=redis_timeout,
            meet=RedisServers(db, namespace).meet,
        )
        self.keys = Keys(namespace)
        self.windows = CachedLists(self.redis, self.keys, cap=cap, ttl=settings.feed_ttl, rules=self.layout.rules)
        self.writes = CacheWrites(self.redis, self.keys, cap)

    @classmethod
    async def open(
        cls, settings: Settings, *, connections: int = 12, postgres_timeout: float = 60, redis_timeout: float = 5
    ) -> Self:
        """Fails unless the mapping fits the database and `init` has run with it. Redis may be down."""
        url = settings.address("postgres_url")
        settings.address("redis_url")
        db = await Database.open(url, size=connections, timeout=postgres_timeout, prepare=settings.postgres_prepare)
        try:
            tables = await revision(db, settings.mapping)
            backend = cls(settings, db, await checked_fragments(db, settings), tables, redis_timeout)
            await backend.ledger.state()
            await backend._follow_rule_objects()
        except BaseException:
            db.close()
            raise
        return backend

    async def report_as(self, kind: str) -> None:
        """List this process and its mapping for `fanline status`. `follow_migrations` keeps it listed."""
        await self.processes.report(self._checked_at, kind)

    async def follow_migrations(self) -> bool:
        """Follow changes to the application's schema, and return whether the statements had to be written anew.

        Every worker and reader calls this about once a second.
        """
        await self.processes.refresh(self._checked_at)
        await self._follow_rule_objects()
        return await self._follow_tables()

    async def notice_rule_changes(self) -> None:
        """Raise the epoch if a function or type that a stored rule uses has changed.

        Raises Unavailable while a running process has yet to notice such a change, and may still use its old plans.
        """
        await self._follow_rule_objects()
        for process in await self.processes.running():
            if process.is_behind:
                raise Unavailable(f"the {process} has not yet noticed that a function or type of the rules changed.")

    async def _follow_rule_objects(self) -> None:
        """Each process raises the epoch itself, since it may have built feeds by old plans after another did so."""
        async with self._checking:
            seen, layout, namespace = self._seen, self.layout, self.settings.namespace
            if seen and seen.layout is layout:
                now, current = await rule_objects.revision(self.db, seen.search)
                if current == seen.revision:
                    self._checked_at = now
                    return
            now, found = await rule_objects.look(self.db, layout)
            if seen and found.revision != seen.revision:
                await self._refit()
                await self.db.reconnect()
            recorded = await rule_objects.recorded(self.db, namespace, layout.rules)
            before = seen.versions if seen else recorded
            is_change = before is not None and rule_objects.is_redefined(before, found.versions)
            if is_change:
                await self.ledger.raise_epoch("a function or type of the rules changed", "rules = $2", layout.rules)
            if recorded is None or set(recorded) != found.versions:
                await rule_objects.record(self.db, namespace, layout.rules, found.versions, is_change=is_change)
            self._seen, self._checked_at = found, now

    async def _refit(self) -> Fragments:
        try:
            return await checked_fragments(self.db, self.settings)
        except Unavailable:
            raise
        except FanlineError as error:
            raise Refused(f"the tables no longer fit the mapping. {error}", "postgres") from None

    async def _follow_tables(self) -> bool:
        if (current := await revision(self.db, self.settings.mapping)) == self._revision:
            return False
        sql = await self._refit()
        if sql.layout.rules != self.layout.rules:
            raise Refused("the tables' ids are of another kind now. Run `fanline init`, and restart.", "postgres")
        self._is_retimed |= sql.time_type != self.sql.time_type
        self._is_altered |= sql.layout.relations != self.layout.relations
        if self._is_altered:
            self._use(sql)
        if self._is_retimed:  # meanwhile this process may have stored entries in the wrong places
            await self.ledger.raise_epoch("the posts' times changed type")
        if altered := self._is_altered:
            structlog.get_logger().info("followed a migration")
        self._is_retimed = self._is_altered = False
        self._revision = current
        return altered

    def _use(self, sql: Fragments) -> None:
        self.sql, self.layout = sql, sql.layout
        self.candidates = Candidates(self.db, sql)
        self.audiences = Audiences(self.db, sql)
        self.rereads = Rereads(self.db, sql)

    async def close(self) -> None:
        try:
            await self.processes.leave()
        finally:
            self.db.close()
        await self.redis.close()


async def checked_fragments(db: Database, settings: Settings) -> Fragments:
    """Return the mapping as SQL, or raise an error that lists all that is wrong with it."""
    found = await inspect(db, settings.mapping)
    refuse(found.mistakes + await rule_mistakes(db, found))
    assert found.layout
    return Fragments(found.layout, settings.namespace)
