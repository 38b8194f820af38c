"""Finding the mapping's tables and columns in Postgres, and saying which name is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from pipeline.config.loading import nearest
from pipeline.config.mapping import Mapping, Table
from pipeline.domain import sqltext
from pipeline.domain.entries import EntryCodec
from pipeline.domain.ids import INTEGERS, UUIDS, IdCodec
from pipeline.errors import UsageError
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.layout import ALIASES, Column, Layout, Relation, rules_of
from pipeline.stores.postgres.mistakes import Mistake, refuse
from pipeline.stores.postgres.rule_columns import columns_read
from pipeline.stores.postgres.user_ids import mixed_ids

_CODECS = {"int2": INTEGERS, "int4": INTEGERS, "int8": INTEGERS, "uuid": UUIDS}
_USER_COLUMNS = {
    "posts": ("author",),
    "follows": ("follower", "followee"),
    "users": ("id",),
    "blocks": ("blocker", "blocked"),
    "mutes": ("muter", "muted"),
}

_RELATIONS = """
SELECT n.nspname AS schema, c.relname AS name, c.oid, c.relkind::text AS kind
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname NOT IN ('pg_catalog', 'information_schema')"""

_COLUMNS = """
SELECT a.attname AS name, coalesce(base.typname, t.typname) AS type, greatest(a.atttypmod, t.typtypmod) AS precision,
       a.atthasdef AND NOT a.attnotnull AS nullable_with_default, a.attgenerated <> '' AS generated,
       format_type(coalesce(base.oid, t.oid), greatest(a.atttypmod, t.typtypmod)) AS declared,
       coalesce(base.typtype, t.typtype) = 'e' AS is_enum, t.oid AS type_oid,
       (SELECT bool_and(c.relreplident = 'f' OR EXISTS (
                 SELECT FROM pg_index i JOIN pg_attribute k ON k.attrelid = c.oid AND k.attname = a.attname
                 WHERE i.indrelid = c.oid AND k.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
                   AND i.indimmediate
                   AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))
        FROM pg_class c WHERE c.oid = $1 OR c.oid IN (SELECT relid FROM pg_partition_tree($1))) AS in_identity
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype
WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""

_REVISION = """
SELECT md5(string_agg(concat_ws(' ', c.oid, c.relreplident, a.xmin), ' ' ORDER BY c.oid, a.attnum))
FROM unnest($1::name[], $2::name[]) mapped (schema, name)
JOIN pg_namespace n ON n.nspname = mapped.schema JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, mapped.name)
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0"""


class Inspection(NamedTuple):
    """The result of checking a mapping: the tables that exist, by section, and a layout if there is no mistake."""

    mapping: Mapping
    relations: dict[str, Relation]
    user_type: str
    mistakes: list[Mistake]
    layout: Layout | None


async def revision(db: Database, mapping: Mapping) -> object:
    """Return a value that differs after a migration of any mapped table. It waits for no lock on them."""
    tables = _sections(mapping).values()
    return await db.value(_REVISION, [each.schema_name for each in tables], [each.table for each in tables])


async def resolve(db: Database, mapping: Mapping) -> Layout:
    """Return the layout, or raise an error that lists every wrong name."""
    found = await inspect(db, mapping)
    refuse(found.mistakes)
    assert found.layout
    return found.layout


async def inspect(db: Database, mapping: Mapping) -> Inspection:
    """Look up every name in the mapping, and go on past those that are wrong."""
    sections, found, codecs = _sections(mapping), {}, {}
    mistakes: list[Mistake] = []
    for name, section in sections.items():
        with _collecting(mistakes):
            found[name] = await _relation(db, name, section)
    for name, relation in found.items():
        for key in (*_USER_COLUMNS[name], *(["id"] if name == "posts" else [])):
            with _collecting(mistakes):
                codecs[f"{name}.{key}"] = _id_codec(relation, f"{name}.{key}", getattr(sections[name], key))
        for column in getattr(sections[name], "fields", {}).values():
            with _collecting(mistakes):
                _column(relation, f"{name}.fields", column)
    if "posts" in found:
        with _collecting(mistakes):
            await _check_time(db, mapping, found["posts"])
    post_ids = codecs.pop("posts.id", INTEGERS)
    first, user_ids = next(iter(codecs.items()), ("", INTEGERS))
    for place, codec in codecs.items():
        if codec is not user_ids:
            text = f"mapping.{place} is {codec.described}, but mapping.{first} is {user_ids.described}."
            mistakes.append(Mistake(text))
    mistakes += await mixed_ids(db, mapping, found)
    found = await _with_reads(db, mapping, found, user_ids.sql_type)
    if mistakes:
        return Inspection(mapping, found, user_ids.sql_type, mistakes, None)
    layout = Layout(
        mapping,
        *(found["posts"], found["follows"], found.get("users"), found.get("blocks"), found.get("mutes")),
        user_ids,
        EntryCodec(post_ids, timed=mapping.posts.order_by == "created_at"),
    )
    return Inspection(mapping, found, user_ids.sql_type, [], layout)


async def page_count(db: Database, relation: Relation) -> float:
    """Return the size of a table in pages, with all its partitions."""
    statement = """
        SELECT sum(pg_relation_size(oid))::float8 / current_setting('block_size')::int FROM pg_class
        WHERE oid = $1 OR oid IN (SELECT relid FROM pg_partition_tree($1))"""
    return float(await db.value(statement, relation.oid))


async def table_names(db: Database) -> list[str]:
    return [f"{row['schema']}.{row['name']}" for row in await db.rows(f"{_RELATIONS} AND NOT c.relispartition")]


@contextmanager
def _collecting(mistakes: list[Mistake]) -> Iterator[None]:
    """Add a UsageError to the mistakes, instead of raising it."""
    try:
        yield
    except UsageError as error:
        mistakes.append(Mistake(str(error)))


async def _with_reads(
    db: Database, mapping: Mapping, found: dict[str, Relation], user_type: str
) -> dict[str, Relation]:
    """Return the tables, each with the columns that the rules read of it."""
    reads: dict[str, dict[str, frozenset[str]]] = {section: {} for section in found}
    for rule in rules_of(mapping):
        if found.keys() >= set(rule.sections) and sqltext.is_balanced(rule.text):
            scope = {ALIASES[section]: found[section] for section in rule.sections}
            if columns := await columns_read(db, sqltext.bind(rule.text, f"NULL::{user_type}"), scope):
                for section in rule.sections:
                    reads[section][rule.text] = columns[ALIASES[section]]
    return {section: replace(relation, reads=reads[section]) for section, relation in found.items()}


def _sections(mapping: Mapping) -> dict[str, Any]:
    return {name: section for name in _USER_COLUMNS if (section := getattr(mapping, name))}


async def _relation(db: Database, section: str, table: Table) -> Relation:
    rows = await db.rows(f"{_RELATIONS} AND n.nspname = $1 AND c.relname = $2", table.schema_name, table.table)
    if not rows:
        wanted = f"{table.schema_name}.{table.table}"
        known = await table_names(db)
        hint = (
            "Map your own table, or create the starter tables with `fanline init --starter-schema`."
            if section in ("posts", "follows")
            else f"If the application has no such table, set `{section} = false` under [mapping]."
        )
        raise UsageError(f"mapping.{section}.table: there is no table {wanted}. {nearest(wanted, known)} {hint}")
    (found,) = rows
    described = await db.rows(_COLUMNS, found["oid"])
    columns = {row["name"]: Column._make(row[field] for field in Column._fields) for row in described}
    identity = frozenset(row["name"] for row in described if row["in_identity"])
    return Relation(**found, columns=columns, identity=identity)


def _column(relation: Relation, place: str, name: str) -> Column:
    if name not in relation.columns:
        raise UsageError(
            f"mapping.{place}: {relation.schema}.{relation.name} has no column `{name}`. "
            + nearest(name, relation.columns)
        )
    return relation.columns[name]


def _id_codec(relation: Relation, place: str, name: str) -> IdCodec:
    kind = _column(relation, place, name).type
    if kind not in _CODECS:
        raise UsageError(f"mapping.{place}: `{name}` is {kind}, and an id must be integer, bigint or uuid.")
    return _CODECS[kind]


async def _check_time(db: Database, mapping: Mapping, posts: Relation) -> None:
    name = mapping.posts.created_at
    kind = _column(posts, "posts.created_at", name).type
    if kind not in ("timestamp", "timestamptz"):
        raise UsageError(f"mapping.posts.created_at: `{name}` is {kind}, and must be a timestamp.")
    if kind == "timestamp" and mapping.posts.time_zone is None:
        zone = await db.value("SELECT current_setting('TimeZone')")
        if zone.removeprefix("Etc/") not in ("UTC", "GMT"):
            raise UsageError(
                f"mapping.posts.time_zone: `{name}` has no zone and the database runs in {zone}. "
                f'Say which its times are in: time_zone = "UTC" or time_zone = "{zone}".'
            )
