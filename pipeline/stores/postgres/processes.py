"""The table of running workers and readers, in which each of them registers itself."""

import asyncio
import os
import socket
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import orjson

from pipeline.config.mapping import Mapping
from pipeline.errors import FanlineError
from pipeline.stores.postgres.adoption import as_json
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.statements import ASYNC_COMMIT

_REPORT_SECONDS = 2  # between two reports of a process
_GONE_SECONDS = 10  # without a report, after which a process counts as gone
_TIMEOUT_SECONDS = 1

_IS_RUNNING = f"reported_at > now() - interval '{_GONE_SECONDS} s'"


class Process(NamedTuple):
    """A running process. If `is_behind`, it has not checked the rules' functions and types since they last changed."""

    kind: str
    host: str
    pid: int
    mapping: dict[str, Any]
    is_behind: bool

    def __str__(self) -> str:
        return f"{self.kind} on {self.host} (pid {self.pid})"


class Processes:
    """Reports this process and lists all of them. A report that fails is dropped, since the next one replaces it."""

    def __init__(self, db: Database, namespace: str, mapping: Mapping) -> None:
        self._db, self._schema, self._mapping = db, quote(namespace), as_json(mapping)
        self._id, self._kind = uuid.uuid4(), "reader"
        self._reported_at: float | None = None

    async def refresh(self, checked_at: int) -> None:
        """Report this process if a report is due."""
        if self._reported_at is None or time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            await self.report(checked_at, self._kind)

    async def report(self, checked_at: int, kind: str) -> None:
        """Report this process, and delete the rows of processes that have gone."""
        self._kind, self._reported_at = kind, time.monotonic()
        table = f"{self._schema}.processes"
        async with _best_effort():
            await self._db.rows(
                f"""WITH gone AS (
                        DELETE FROM {table} WHERE id IN (
                            SELECT id FROM {table} WHERE NOT {_IS_RUNNING} AND id <> $id FOR UPDATE SKIP LOCKED)
                    )
                    INSERT INTO {table} (id, kind, host, pid, mapping, checked_at)
                    SELECT $id, $kind, $host, $pid, $mapping, $checked_at WHERE {ASYNC_COMMIT}
                    ON CONFLICT (id) DO UPDATE SET kind = $kind, checked_at = $checked_at, reported_at = now()""",
                id=self._id,
                kind=self._kind,
                host=socket.gethostname(),
                pid=os.getpid(),
                mapping=self._mapping,
                checked_at=checked_at,
            )

    async def leave(self) -> None:
        if self._reported_at is not None:
            self._reported_at = None
            async with _best_effort():
                await self._db.rows(f"DELETE FROM {self._schema}.processes WHERE id = $1 AND {ASYNC_COMMIT}", self._id)

    async def running(self) -> list[Process]:
        rows = await self._db.rows(
            f"""SELECT kind, host, pid, mapping::text,
                       EXISTS (SELECT FROM {self._schema}.rule_objects WHERE changed_at > checked_at) AS is_behind
                FROM {self._schema}.processes WHERE {_IS_RUNNING} ORDER BY kind, host, pid"""
        )
        return [Process(**{**row, "mapping": orjson.loads(row["mapping"])}) for row in rows]


@asynccontextmanager
async def _best_effort() -> AsyncIterator[None]:
    with suppress(FanlineError, TimeoutError):
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            yield
