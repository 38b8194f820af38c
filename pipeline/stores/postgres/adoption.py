"""The mapping that `fanline init` adopted: reading it, and the statements that adopt another."""

from typing import Any, NamedTuple

import orjson

from pipeline.config.mapping import Mapping
from pipeline.errors import FanlineError
from pipeline.stores.postgres import own_schema, state
from pipeline.stores.postgres.database import Database, literal, quote
from pipeline.stores.postgres.provision import schema_tables


class Adopted(NamedTuple):
    """The adopted mapping, and the digest of its stored rules. Release 0.2.0 kept no `mapping`, so it may be None."""

    rules: str
    mapping: dict[str, Any] | None


def as_json(mapping: Mapping) -> str:
    """Return the mapping under the keys of the settings file."""
    return mapping.model_dump_json(by_alias=True)


async def adopted(db: Database, namespace: str) -> Adopted | None:
    """Return the adopted mapping, or None if `init` has adopted nothing yet."""
    schema = quote(namespace)
    tables = await schema_tables(db, namespace)
    rows = await db.rows(f"SELECT rules, format FROM {schema}.state") if "state" in tables else []
    if not rows or not rows[0]["rules"]:
        return None
    rules, stored_format = rows[0]["rules"], rows[0]["format"]
    if stored_format > own_schema.FORMAT:
        raise FanlineError(f"a later release set up `{namespace}` (format {stored_format}). Upgrade.")
    text = "mapping" in tables and await db.value(f"SELECT mapping::text FROM {schema}.mapping WHERE rules = $1", rules)
    return Adopted(rules, orjson.loads(text) if text else None)


def statements(namespace: str, mapping: Mapping, rules: str, *, replacing: str) -> list[str]:
    """Return the statements that adopt a mapping, unless another `init` has meanwhile replaced the rules in force."""
    schema = quote(namespace)
    change = f"rules = {literal(rules)}, {state.RAISE_EPOCH}, epoch_reason = 'the rules changed'"
    adopt = f"UPDATE {schema}.state SET {change} WHERE rules = {literal(replacing)}"
    record = (
        f"INSERT INTO {schema}.mapping (rules, mapping)\n"
        f"SELECT rules, {literal(as_json(mapping))} FROM {schema}.state WHERE rules = {literal(rules)}\n"
        "ON CONFLICT (single) DO UPDATE SET rules = excluded.rules, mapping = excluded.mapping"
    )
    return [adopt, record] if rules != replacing else [record]
