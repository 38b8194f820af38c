"""Fanline's own tables: the epoch, authors' modes, paused stages, the heartbeat and settled dead letters."""

from collections.abc import Sequence
from typing import NamedTuple

import asyncpg
import structlog

from pipeline import metrics
from pipeline.errors import FanlineError, Unavailable
from pipeline.rules.ids import Id
from pipeline.stores.postgres.database import Database, quote

FORMAT = 2  # of these tables and of the windows in Redis; 2 has `bookmarks`, and windows that are lists
FIRST_TABLES = ("state", "modes", "heartbeat", "redis_servers", "settled_letters")  # every release has made these
TABLES = (*FIRST_TABLES, "bookmarks")
PUBLISHED_TABLES = ("modes", "heartbeat")

# The epoch is the Unix time in milliseconds at which it last rose, so it rises even across a restore.
RAISE_EPOCH = "epoch = greatest(epoch + 1, (extract(epoch FROM clock_timestamp()) * 1000)::int8)"


def definition(namespace: str, user_type: str) -> list[str]:
    schema = quote(namespace)
    return [
        f"CREATE SCHEMA IF NOT EXISTS {schema}",
        f"""CREATE TABLE IF NOT EXISTS {schema}.state (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    format integer NOT NULL DEFAULT {FORMAT},
    epoch bigint NOT NULL DEFAULT 0,
    epoch_reason text NOT NULL DEFAULT '',
    rules text NOT NULL DEFAULT '',
    paused text[] NOT NULL DEFAULT '{{}}',
    gap_lsn pg_lsn,
    slot_reader text NOT NULL DEFAULT '',
    files oid[] NOT NULL DEFAULT '{{}}'
)""",
        f"""CREATE TABLE IF NOT EXISTS {schema}.modes (
    author_id {user_type} PRIMARY KEY,
    pulled boolean NOT NULL,
    pinned boolean NOT NULL DEFAULT false,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp()
)""",
        f"""CREATE TABLE IF NOT EXISTS {schema}.heartbeat (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    beat_at timestamptz NOT NULL DEFAULT now()
)""",
        f"CREATE TABLE IF NOT EXISTS {schema}.redis_servers (replid text PRIMARY KEY)",
        f"""CREATE TABLE IF NOT EXISTS {schema}.settled_letters (
    part integer,
    position bigint,
    outcome text NOT NULL,
    settled_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (part, position)
)""",
        f"""CREATE TABLE IF NOT EXISTS {schema}.bookmarks (
    topic text,
    part integer,
    position bigint NOT NULL,
    PRIMARY KEY (topic, part)
)""",
        f"INSERT INTO {schema}.state DEFAULT VALUES ON CONFLICT DO NOTHING",
        f"UPDATE {schema}.state SET format = {FORMAT} WHERE format < {FORMAT}",
        f"INSERT INTO {schema}.heartbeat DEFAULT VALUES ON CONFLICT DO NOTHING",
    ]


def heartbeat_statement(namespace: str) -> str:
    """It commits locally, so that a stalled standby cannot stall Debezium through it."""
    return (
        f"UPDATE {quote(namespace)}.heartbeat SET beat_at = now() "
        "WHERE set_config('synchronous_commit', 'local', true) IS NOT NULL"
    )


class State(NamedTuple):
    format: int
    epoch: int
    epoch_reason: str
    rules: str
    paused: list[str]


class Ledger:
    def __init__(self, db: Database, namespace: str, rules: str) -> None:
        self._db, self._namespace, self._rules = db, namespace, rules
        self._schema = quote(namespace)

    async def state(self) -> State:
        """The state, provided that `init` last ran with this process's rules."""
        try:
            rows = await self._db.rows(f"SELECT {', '.join(State._fields)} FROM {self._schema}.state")
        except Unavailable as error:
            if not isinstance(error.__cause__, asyncpg.UndefinedTableError):
                raise
            rows = []
        if not rows:
            raise FanlineError(f"the namespace `{self._namespace}` is not set up here. Run `fanline init`.")
        state = State(*rows[0])
        if state.format > FORMAT:
            raise FanlineError(f"a later release set up `{self._namespace}` (format {state.format}). Upgrade.")
        if state.format < FORMAT:  # waited out, so that new processes can stand by until `init` stops the old
            raise Unavailable(f"an earlier release set up `{self._namespace}`. Run `fanline init` with this one.")
        if state.rules != self._rules:
            raise FanlineError(
                f"the mapping's rules for what is stored are not those that `{self._namespace}` was set up with. "
                "Use the same settings file as the rest, or run `fanline init` to adopt this one."
            )
        return state

    async def raise_epoch(self, reason: str, condition: str = "true", *args: object) -> bool:
        """Have every window rebuilt when next read, if `condition` (with `args` from $2) holds."""
        statement = f"UPDATE {self._schema}.state SET {RAISE_EPOCH}, epoch_reason = $1 WHERE {condition}"
        return self._note(reason, await self._db.value(f"{statement} RETURNING epoch", reason, *args))

    async def meet_redis(self, replid: str) -> None:
        """A new replication id means a restart or a failover, after which windows may lack entries."""
        servers, reason = f"{self._schema}.redis_servers", "Redis restarted or failed over"
        if not await self._db.value(f"SELECT true FROM {servers} WHERE replid = $1", replid):
            statement = f"""
                WITH met AS (INSERT INTO {servers} VALUES ($2) ON CONFLICT DO NOTHING RETURNING 1)
                UPDATE {self._schema}.state SET {RAISE_EPOCH}, epoch_reason = $1 FROM met RETURNING epoch"""
            self._note(reason, await self._db.value(statement, reason, replid))

    async def change_mode(self, author: Id, *, pulled: bool) -> bool:
        """Returns the mode then in force, which a pin may have kept as it was."""
        await self._db.rows(
            f"""INSERT INTO {self._schema}.modes AS m (author_id, pulled) VALUES ($1, $2)
                ON CONFLICT (author_id) DO UPDATE SET pulled = $2, changed_at = clock_timestamp()
                WHERE NOT m.pinned AND m.pulled <> $2""",
            author,
            pulled,
        )
        return author in await self.pulled_among([author])

    async def pulled_among(self, authors: Sequence[Id]) -> set[Id]:
        statement = f"SELECT author_id FROM {self._schema}.modes WHERE author_id = ANY ($1) AND pulled"
        return {row[0] for row in await self._db.rows(statement, authors)}

    async def modes_version(self) -> object:
        """A value that differs after any change of mode."""
        return await self._db.value(f"SELECT sum(extract(epoch FROM changed_at)) FROM {self._schema}.modes")

    async def beat(self) -> None:
        await self._db.rows(heartbeat_statement(self._namespace))

    @staticmethod
    def _note(reason: str, epoch: int | None) -> bool:
        if epoch is not None:
            metrics.EPOCH_RAISES.labels(reason).inc()
            structlog.get_logger().info("raised the epoch", reason=reason, epoch=epoch)
        return epoch is not None
