"""Bringing up the slot and the connector, whatever state they were left in."""

import asyncio
from collections.abc import Callable

from pipeline.errors import FanlineError, UsageError
from pipeline.ops.slot_wait import FLUSHES, pass_slot
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.connect import Connect
from pipeline.stores.kafka.connector import capture_config, connection_config
from pipeline.stores.kafka.names import TopicNames
from pipeline.stores.postgres import provision
from pipeline.stores.postgres.capture import find_slot
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.server import describe_server

_SILENT_SECONDS = 5


class Capturing:
    def __init__(self, admin: Database, backend: Backend, say: Callable[[str], None]) -> None:
        self._admin, self._backend, self._settings, self._say = admin, backend, backend.settings, say
        self._connect = Connect(self._settings) if self._settings.connect_url else None
        self._stuck = ""

    async def start(self, timeout: float) -> dict[str, str] | None:
        """Returns the connector's configuration, if there is no Connect to give it to."""
        try:
            async with asyncio.timeout(timeout):
                return await (self._join() if self._settings.cdc_slot else self._own())
        except TimeoutError:
            raise FanlineError(f"changes were not flowing after {timeout:g} s: {self._stuck}") from None

    async def _join(self) -> None:
        settings = self._settings
        if await self._backend.capture.slot() is None:
            raise UsageError(f"there is no replication slot `{settings.slot}`. Check cdc_slot against slot.name.")
        self._stuck = (
            f"add {settings.namespace}.modes and {settings.namespace}.heartbeat to your connector's "
            "table.include.list and to its publication, then run `fanline init` again."
        )
        async with open_broker(settings) as broker:
            partitions = await broker.partitions_of([TopicNames(settings).heartbeat])
            before = await broker.ends(partitions)
            while await broker.ends(partitions) == before:
                await self._backend.ledger.beat()
                await asyncio.sleep(0.1)
        await self._pass_slot()

    async def _own(self) -> dict[str, str] | None:
        layout, connect = self._backend.layout, self._connect
        database = (await describe_server(self._admin)).database
        config = capture_config(self._settings, layout.watched_post_columns, layout.watched_follow_columns, database)
        config |= connection_config(self._settings)
        slot = await self._backend.capture.slot()
        if slot and not slot.here:
            raise UsageError(
                f"another database has the slot `{self._settings.slot}`. Choose another FANLINE_NAMESPACE."
            )
        if slot is None or slot.lost or await self._is_stranded():
            await self._renew_slot()
        if connect is None:
            return config
        if await connect.config() != {**config, "name": self._settings.namespace}:
            await self._backend.capture.open_gap()
            await connect.configure(config)
        await connect.resume()
        await connect.restart_failed()
        if not await self._flows(connect):  # offsets left from an earlier slot
            await self._backend.capture.open_gap()
            await connect.stop_and_forget()
            await connect.resume()
            if not await self._flows(connect):
                raise FanlineError(self._stuck)
        return None

    async def _is_stranded(self) -> bool:
        """The publication was dropped under a connector, and has just been made again."""
        capture, connect = self._backend.capture, self._connect
        return bool(
            connect and await capture.has_gap() and await capture.predates_publication() and await connect.config()
        )

    async def _renew_slot(self) -> None:
        await self._backend.capture.open_gap()
        self._stuck = "the old connector did not stop. See Kafka Connect's log."
        if self._connect and await self._connect.config():
            await self._connect.stop_and_forget()
        await release_slot(self._admin, self._settings.slot)
        self._stuck = "creating the slot waits for every open writing transaction. See pg_stat_activity."
        await self._admin.rows(provision.slot_statement(self._settings))

    async def _flows(self, connect: Connect) -> bool:
        """False if the connector fails instead."""
        passing = asyncio.ensure_future(self._pass_slot())
        try:
            while not (await asyncio.wait([passing], timeout=1))[0]:
                status = await connect.status()
                if status and status.state == "FAILED":
                    self._stuck = f"the connector failed: {status.reason}"
                    return False
            passing.result()
            return True
        finally:
            passing.cancel()

    async def _pass_slot(self) -> None:
        self._stuck = f"the slot has not moved. {FLUSHES}. Allow a longer --timeout, or see Connect's log."
        notice = asyncio.get_running_loop().call_later(_SILENT_SECONDS, self._say, f"Waiting: {FLUSHES}")
        try:
            await pass_slot(self._backend)
        finally:
            notice.cancel()


async def release_slot(admin: Database, name: str) -> None:
    """A stopped connector holds its slot a moment longer."""
    while (slot := await find_slot(admin, name)) and slot.active:
        await asyncio.sleep(0.1)
    await provision.drop_slot(admin, name)
