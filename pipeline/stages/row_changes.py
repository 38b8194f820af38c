"""What the two stages that read Debezium's topics share."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pipeline.domain.ids import Id, IdCodec
from pipeline.domain.row_history import RowHistory
from pipeline.errors import BadInput
from pipeline.stages.stage import Stage
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.layout import Relation
from pipeline.stores.postgres.row_images import arrives_faithfully
from pipeline.stores.postgres.transactions import wait_until_visible
from schemas import debezium
from schemas.debezium import Op, Row, RowChange
from schemas.errors import BadRecord
from schemas.topics import Outgoing

WRITES = (Op.CREATE, Op.UPDATE, Op.SNAPSHOT)
REMOVALS = (Op.DELETE, Op.TOMBSTONE)


class Captured(NamedTuple):
    """`ids` are those of the row after a write. `at` is the commit time, or else the record's."""

    topic: str
    key: bytes | None
    change: RowChange
    ids: tuple[Id | None, ...]
    at: int


class RowChangeStage(Stage[Captured]):
    history: RowHistory

    @abstractmethod
    def id_columns(self, topic: str) -> dict[str, IdCodec]:
        """The columns that a write to this topic's table must carry."""

    @abstractmethod
    def may_stay_unsettled(self, change: RowChange) -> bool:
        """Whether a later stage waits for this change to be visible."""

    @abstractmethod
    async def translate(self, items: Sequence[Captured], gap_epoch: int) -> list[Outgoing]: ...

    def history_of(self, table: Relation, watched: tuple[str, ...]) -> RowHistory:
        own = self.settings.cdc_topic_prefix is None
        faithful = all(arrives_faithfully(table.columns[name], own_connector=own) for name in watched)
        return RowHistory(watched, table.identity, comparable=faithful and not self.replaying)

    def follow_migration(self) -> None:
        """Start afresh if the application has altered its tables."""
        if self.layout is not self.backend.layout:
            self.layout = self.backend.layout
            self.set_up()

    def forget(self) -> None:
        self.history.forget()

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
        awaited = {
            change.txid
            for change in changes
            if change.op in (Op.CREATE, Op.UPDATE, Op.DELETE, Op.TRUNCATE) and not self.may_stay_unsettled(change)
        }
        gap_epoch = await wait_until_visible(self.backend.db, self.backend.sql.state, awaited)
        if not self.replaying and any(change.op is Op.TRUNCATE for change in changes):
            self.forget()
            await self.backend.ledger.raise_epoch("a table was truncated")
        self.history.begin()
        await self.out.send(await self.translate(items, gap_epoch))
        self.history.keep()


def id_in(row: Row, column: str, codec: IdCodec) -> Id | None:
    with suppress(BadInput):
        return codec.parse(row.get(column))
    return None
