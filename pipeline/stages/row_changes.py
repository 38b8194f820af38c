"""The part that `posts` and `follows` share: reading Debezium's records, and waiting until their commits show."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pipeline.domain.ids import Id, IdCodec
from pipeline.domain.row_history import RowHistory
from pipeline.errors import BadInput
from pipeline.stages.handler import Handler
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.layout import Layout, Relation
from pipeline.stores.postgres.row_images import arrives_faithfully
from pipeline.stores.postgres.transactions import wait_until_visible
from schemas import debezium
from schemas.debezium import Op, Row, RowChange
from schemas.errors import BadRecord
from schemas.topics import Outgoing

WRITES = (Op.CREATE, Op.UPDATE, Op.SNAPSHOT)
REMOVALS = (Op.DELETE, Op.TOMBSTONE)


class Captured(NamedTuple):
    """A row change. `ids` are those of the row after a write, and `at` is the commit time or else the record's time."""

    topic: str
    key: bytes | None
    change: RowChange
    ids: tuple[Id | None, ...]
    at: int


class RowChangeHandler(Handler[Captured]):
    """A handler of row changes. Its `set_up` runs again after a migration, and must set `layout` and `history`."""

    layout: Layout
    history: RowHistory

    @abstractmethod
    def id_columns(self, topic: str) -> dict[str, IdCodec]:
        """Return the columns that a write to this topic's table must carry."""

    @abstractmethod
    async def translate(self, items: Sequence[Captured], gap_epoch: int) -> list[Outgoing]:
        """Return the messages that these changes call for. Their transactions are visible by now."""

    def is_awaited_later(self, change: RowChange) -> bool:
        """Return whether a later stage waits for this change to be visible, so that this one need not."""
        return False

    def decode(self, record: Record) -> Captured:
        change = debezium.decode(record.key, record.value)
        ids: list[Id | None] = []
        if change.op in WRITES:
            row = {**(change.after or {}), **change.key}
            for name, codec in self.id_columns(record.topic).items():
                if name not in row:
                    raise BadRecord(f"the change has no column `{name}`")
                ids.append(None if row[name] is None else codec.parse(row[name], f"column `{name}`"))
        return Captured(record.topic, record.key, change, tuple(ids), change.at or record.timestamp)

    async def handle(self, items: Sequence[Captured]) -> None:
        self.follow_migration()
        changes = [item.change for item in items]
        transactions = {
            change.txid
            for change in changes
            if change.op in (Op.CREATE, Op.UPDATE, Op.DELETE, Op.TRUNCATE) and not self.is_awaited_later(change)
        }
        gap_epoch = await wait_until_visible(self.postgres.db, self.queries.sql.state, transactions)
        if not self.replaying and any(change.op is Op.TRUNCATE for change in changes):
            self.forget_rows()
            await self.postgres.state.raise_epoch("a table was truncated")
        self.history.begin()
        await self.send(await self.translate(items, gap_epoch))
        self.history.commit()

    def forget_rows(self) -> None:
        """Forget what the rows last looked like. After a rebalance, another worker may have seen later changes."""
        self.history.forget()

    def follow_migration(self) -> None:
        """Start afresh if the application has altered its tables."""
        if self.layout is not self.queries.layout:
            self.set_up()

    def new_history(self, table: Relation, watched: tuple[str, ...]) -> RowHistory:
        own_connector = self.settings.cdc_topic_prefix is None
        comparable = all(arrives_faithfully(table.columns[name], own_connector=own_connector) for name in watched)
        return RowHistory(watched, table.identity, comparable=comparable and not self.replaying)


def id_in(row: Row, column: str, codec: IdCodec) -> Id | None:
    """Return the id in a column of an old row, or None if the event did not carry it."""
    with suppress(BadInput):
        return codec.parse(row.get(column))
    return None
