"""Debezium's JSON records, in any of their shapes, as one typed row change."""

import enum
import re
from typing import Any

import msgspec
import orjson

from schemas.errors import BadRecord

Row = dict[str, Any]

MAX_VALUE_CHARS = 16_384  # Fanline's connector truncates longer values, so that no row's size can stop capture
_HALF_A_CHARACTER = re.compile(rb'\\u[dD][89abAB][0-9a-fA-F]{2}"')  # where truncation split a surrogate pair


class Op(enum.StrEnum):
    CREATE = "c"
    UPDATE = "u"
    DELETE = "d"
    SNAPSHOT = "r"
    TRUNCATE = "t"
    MESSAGE = "m"
    TOMBSTONE = "tombstone"
    HEARTBEAT = "heartbeat"


class RowChange(msgspec.Struct, frozen=True):
    """One change to a row. `key` holds the primary key's columns, and `at` the commit time in Unix milliseconds."""

    op: Op
    key: Row
    before: Row | None = None
    after: Row | None = None
    txid: int | None = None
    at: int | None = None
    may_be_insert: bool = False  # a flattened record without `__op` does not say


def decode(key: bytes | None, value: bytes | None) -> RowChange:
    """Decode a record in Debezium's envelope or flattened form, or raise BadRecord."""
    body = _payload(value, "value")
    key_row = _payload(key, "key") or {}
    if body is None:
        if not key_row:
            raise BadRecord("the record has neither a key nor a value")
        return RowChange(Op.TOMBSTONE, key_row)
    if isinstance(body.get("source"), dict) and "op" in body:
        return _from_envelope(key_row, body)
    if body.keys() == {"ts_ms"}:
        return RowChange(Op.HEARTBEAT, key_row, at=_number(body, "ts_ms"))
    return _from_flattened(key_row, body)


def may_be_truncated(value: object) -> bool:
    """Return whether the connector may have cut this value short. It counts an emoji as two characters."""
    return isinstance(value, str) and len(value) >= MAX_VALUE_CHARS // 2


def _payload(data: bytes | None, part: str) -> Row | None:
    if data is None:
        return None
    if data.startswith(b"\0"):
        raise BadRecord(
            f"the {part} starts like Avro or Protobuf from a schema registry, and Fanline reads only JSON: "
            f"set the connector's {part}.converter to org.apache.kafka.connect.json.JsonConverter"
        )
    if len(data) >= MAX_VALUE_CHARS:
        data = _HALF_A_CHARACTER.sub(rb'\\uFFFD"', data)
    try:
        body = orjson.loads(data)
        orjson.dumps(body)  # it refuses 255 levels, long before comparing or printing them would overflow the stack
    except orjson.JSONEncodeError:
        raise BadRecord(f"the {part} is nested far more deeply than any row") from None
    except orjson.JSONDecodeError as error:
        raise BadRecord(f"the {part} is not JSON: {error}") from None
    if isinstance(body, dict) and body.keys() == {"schema", "payload"}:
        body = body["payload"]
    return _row(body, part)


def _from_envelope(key: Row, body: Row) -> RowChange:
    op = _op(body["op"])
    after = _row(body.get("after"), "`after`")
    if after is None and op in (Op.CREATE, Op.UPDATE, Op.SNAPSHOT):
        raise BadRecord(f"the {op.name.lower()} event has no `after` row")
    source = body["source"]
    before = _row(body.get("before"), "`before`")
    return RowChange(op, key, before, after, _number(source, "txId"), _number(source, "ts_ms"))


def _from_flattened(key: Row, body: Row) -> RowChange:
    """Decode a flattened record. Without `__op`, an insert cannot be told from an update, and is taken for one."""
    op = Op.DELETE if body.get("__deleted") in ("true", True) else _op(body.get("__op", Op.UPDATE))
    txid = _number(body, "__source_txId") or _number(body, "__txId")
    at = _number(body, "__source_ts_ms")
    if op is Op.DELETE:
        return RowChange(op, key, before=body, txid=txid, at=at)
    return RowChange(op, key, after=body, txid=txid, at=at, may_be_insert="__op" not in body)


def _op(value: object) -> Op:
    if value not in ("c", "u", "d", "r", "t", "m"):
        raise BadRecord(f"{value!r:.40} is not one of Debezium's operations")
    return Op(str(value))


def _row(value: object, part: str) -> Row | None:
    if value is not None and not isinstance(value, dict):
        raise BadRecord(f"the {part} is not a JSON object")
    return value


def _number(row: Row, name: str) -> int | None:
    value = row.get(name)
    if value is not None and (type(value) is not int or abs(value) >= 2**63):
        raise BadRecord(f"`{name}` is not a 64-bit integer")
    return value
