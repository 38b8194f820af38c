"""Comparing the rows that change events carry with the rows in Postgres.

Debezium sends some values inexactly, such as a numeric NaN as null. Two row images are only compared on column types
that are known to arrive faithfully.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from pipeline.domain.entries import is_time
from pipeline.domain.ids import Id
from pipeline.domain.sqltext import bind
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.errors import StatementError
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.layout import Column

Row = dict[str, Any]

_AS_TEXT = ("text", "varchar", "citext", "uuid", "json", "jsonb")
_AS_IS = ("bool", "int2", "int4", "int8")
_TIMES = ("timestamp", "timestamptz")
_UNSENT = "__debezium_unavailable_value"  # stands for a TOASTed value that an update left alone
_MAX_COMPARED_BYTES = 200
_POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_POSTGRES_EPOCH_MICROS = 946_684_800_000_000
_MICROSECOND = timedelta(microseconds=1)


def arrives_faithfully(column: Column, *, own_connector: bool) -> bool:
    """Say whether equal values in two events prove that the column did not change.

    Postgres sends no generated column. A team's connector may send a default for NULL, or round a `timestamp`.
    """
    if column.generated or not (column.is_enum or column.type in (*_AS_TEXT, *_AS_IS, *_TIMES)):
        return False
    return own_connector or not (column.nullable_with_default or column.type == "timestamp")


def to_micros(value: object, column: Column) -> int | None:
    """Return a time from an event in microseconds from 2000, or None if it is not a finite time of our era."""
    micros = None
    if isinstance(value, int):
        micros = value * (1000 if 0 <= column.precision <= 3 else 1) - _POSTGRES_EPOCH_MICROS
    elif isinstance(value, str):
        with suppress(ValueError, TypeError):
            micros = (datetime.fromisoformat(value) - _POSTGRES_EPOCH) // _MICROSECOND
    return micros if micros is not None and is_time(micros) else None


def unix_ms(micros: int) -> int:
    return (micros + _POSTGRES_EPOCH_MICROS) // 1000


class PostImages:
    """Answers questions about posts as their events show them."""

    def __init__(self, db: Database, sql: Fragments) -> None:
        self._db, self._sql, layout = db, sql, sql.layout
        self._columns = {name: layout.posts.columns[name] for name in layout.watched_post_columns}

    def fingerprint(self, image: Row) -> int:
        """Return a hash of an event's watched columns. It equals the one from `newest` if the values do."""
        values = [(image.get(name, _UNSENT), column) for name, column in self._columns.items()]
        return _hash([(to_micros(value, of) or value) if of.type in _TIMES else value for value, of in values])

    async def newest(self, before: Id, limit: int) -> tuple[dict[Id, int], Id | None, int]:
        """Return the fingerprints of the posts with the highest ids up to `before`, the last id, and the Unix ms."""
        sql, values = self._sql, []
        for name, column in self._columns.items():
            value, text = f"p.{quote(name)}", f"p.{quote(name)}::text"
            if column.type not in (*_AS_IS, *_TIMES):  # a long value is replaced by one that no event can hold
                value = f"CASE WHEN octet_length({text}) > {_MAX_COMPARED_BYTES} THEN random()::text ELSE {text} END"
            values.append(value)
        rows = await self._db.rows(
            f"""SELECT {sql.id}::{sql.post_type}, clock_timestamp(), {", ".join(values)} FROM {sql.posts}
                WHERE {sql.id} <= $1::{sql.post_type} ORDER BY {sql.id} DESC LIMIT $2""",
            before,
            limit,
        )
        fingerprints = {row[0]: _hash(list(row[2:])) for row in rows}
        return fingerprints, rows[-1][0] if len(rows) == limit else None, unix_ms(rows[-1][1]) if rows else 0

    async def inserted_as_candidates(self, images: Sequence[tuple[Id, Row]]) -> set[Id]:
        """Return the posts that passed the candidate rule as they were inserted, whatever they have become since."""
        sql = self._sql
        columns = ", ".join(
            f"CASE WHEN _i._image ? {_key(number)} THEN (_i._image ->> {_key(number)})::{column.declared} "
            f"ELSE _now.{quote(name)} END AS {quote(name)}"
            for number, (name, column) in enumerate(self._columns.items())
        )
        statement = f"""
            SELECT _i._id FROM unnest($1::{sql.post_type}[], $2::text[]::jsonb[]) _i (_id, _image),
            LATERAL (
                SELECT {columns} FROM {sql.layout.posts.sql} _now
                WHERE _now.{quote(sql.layout.mapping.posts.id)} = _i._id OFFSET 0
            ) p WHERE {bind(sql.layout.mapping.posts.candidate)}{sql.is_dated}"""
        try:
            rows = await self._db.rows(statement, [post for post, _ in images], [self._json(row) for _, row in images])
        except StatementError:  # a row on which the rule raises an error is no candidate
            halves = (images[: len(images) // 2], images[len(images) // 2 :]) if len(images) > 1 else ()
            return {post for half in halves for post in await self.inserted_as_candidates(half)}
        return {row[0] for row in rows}

    def _json(self, image: Row) -> str:
        """Return the values that Postgres can read back, by column number. The others are taken from the row."""
        known = {}
        for number, (name, column) in enumerate(self._columns.items()):
            value = image.get(name, _UNSENT)
            if column.type in _TIMES and value not in (None, _UNSENT):
                micros, value = to_micros(value, column), _UNSENT
                with suppress(OverflowError, TypeError):
                    value = (_POSTGRES_EPOCH + micros * _MICROSECOND).isoformat()  # type: ignore[operator]
            if (
                value != _UNSENT
                and not column.generated
                and (value is None or arrives_faithfully(column, own_connector=True))
            ):
                known[str(number)] = value
        return orjson.dumps(known).decode()


def _key(number: int) -> str:
    return f"'{number}'"


def _hash(values: list[object]) -> int:
    """Python's own hash of a tuple takes -1 for -2, and 1 for true."""
    return hash(repr(values))
