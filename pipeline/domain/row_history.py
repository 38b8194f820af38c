"""What a row was before a change, so that an update to a counter costs no fan-out.

Debezium says so only under `REPLICA IDENTITY FULL`. Otherwise the key's previous event has to.
"""

from collections import OrderedDict
from collections.abc import Collection
from typing import Any, NamedTuple

from schemas.debezium import Op, Row, RowChange

_MAX_KEYS = 100_000


class Past(NamedTuple):
    """`row` has the watched columns that are known. `same` is None if there is no telling."""

    row: Row
    same: bool | None
    deleted: bool


# The watched values (None after a delete) and the commit time. The garbage collector skips plain tuples.
_Seen = tuple[tuple[Any, ...] | None, int]
_UNSEEN: _Seen = ((), 0)


class RowHistory:
    """What `observe` learns counts only after `keep`, so a batch that is tried again sees the same past."""

    def __init__(self, watched: tuple[str, ...], identity: Collection[str], *, comparable: bool) -> None:
        self._watched, self._comparable = watched, comparable
        self._trusted = [name for name in watched if name in identity]
        self.lacks_old_rows = comparable and len(self._trusted) < len(watched)
        self._kept: OrderedDict[bytes, _Seen] = OrderedDict()
        self._staged: dict[bytes, _Seen] = {}

    def begin(self) -> None:
        self._staged = {}

    def keep(self) -> None:
        for key, seen in self._staged.items():
            self._kept[key] = seen
            self._kept.move_to_end(key)
        while len(self._kept) > _MAX_KEYS:
            self._kept.popitem(last=False)

    def forget(self) -> None:
        self._kept.clear()
        self._staged = {}

    def observe(self, key: bytes | None, change: RowChange, gap_epoch: int) -> Past:
        """An event from before the last gap proves nothing, since the next one may have been lost."""
        last, last_at = (key and (self._staged.get(key) or self._kept.get(key))) or _UNSEEN
        row = dict(zip(self._watched, last, strict=True)) if last else {}
        certain = bool(last) and last_at > gap_epoch
        if change.before is not None:
            told = {name: change.before[name] for name in self._trusted if name in change.before}
            certain = certain or len(told) == len(self._watched)
            row |= told
        values = self._values(change.after)
        if key:
            gone = change.op in (Op.DELETE, Op.TOMBSTONE)
            self._staged[key] = (None if gone else values or (), change.at or 0)
        known = certain and self._comparable and values is not None and len(row) == len(self._watched)
        same = values == self._values(row) if known else None
        keyed = {name: value for name, value in change.key.items() if name in self._watched}
        return Past(row | keyed, same, last is None)

    def _values(self, row: Row | None) -> tuple[Any, ...] | None:
        if row is None or not all(name in row for name in self._watched):
            return None
        return tuple([row[name] for name in self._watched])
