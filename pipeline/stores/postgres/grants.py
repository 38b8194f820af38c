"""Roles and privileges: which role a URL leads to, and the grants that it lacks."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from pipeline.domain import sqltext
from pipeline.errors import FanlineError
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.layout import Relation

WRITES = ("SELECT", "INSERT", "UPDATE", "DELETE")

_CONNECT_SECONDS = 5

# Of the tables and functions with these names, those on the search path or in a schema that is named too.
_IN_REACH = "(n.nspname = ANY (current_schemas(false)) OR n.nspname = ANY ($1::text[]))"
_NAMED_TABLES = f"""
SELECT n.nspname AS schema, c.relname AS name, c.oid, ARRAY(
    SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
) AS columns
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relname = ANY ($1::text[]) AND {_IN_REACH}"""
_NAMED_FUNCTIONS = f"""
SELECT n.nspname AS schema,
       format('%I.%I(%s)', n.nspname, f.proname, pg_get_function_identity_arguments(f.oid)) AS signature,
       has_function_privilege(f.oid, 'EXECUTE') AS is_allowed
FROM pg_proc f JOIN pg_namespace n ON n.oid = f.pronamespace WHERE f.proname = ANY ($1::text[]) AND {_IN_REACH}"""


class Role(NamedTuple):
    """A connection's roles. `name` is the one whose privileges apply. `login` connects, and needs REPLICATION."""

    name: str
    login: str


async def current_role(db: Database) -> Role:
    (row,) = await db.rows("SELECT current_user AS name, session_user AS login")
    return Role(**row)


async def role_behind(db: Database, url: str, login: str | None) -> Role | None:
    """Return the role that a URL leads to, which a pooler's login need not name.

    The URL may work only from another machine. The role is then its `login`, or, if there is no such role, the part
    before the last dot, as in Supabase's `role.project`.
    """
    guesses = [Role(name, name) for name in (login, login.rpartition(".")[0])] if login else []
    with suppress(FanlineError), closing(await Database.open(url, size=1, timeout=_CONNECT_SECONDS)) as other:
        guesses.insert(0, await current_role(other))
    for role in guesses:
        if await role_exists(db, role.name):
            return role
    return Role(login, login) if login else None


async def role_exists(db: Database, name: str) -> bool:
    return bool(await db.value("SELECT true FROM pg_roles WHERE rolname = $1::text", name))


async def holders(db: Database, namespace: str) -> dict[str, bool]:
    """Return the roles that have been granted Fanline's state, and whether each may write it."""
    rows = await db.rows(
        """SELECT r.rolname, bool_or(a.privilege_type = 'UPDATE') AS may_write
           FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, aclexplode(c.relacl) a
           JOIN pg_roles r ON r.oid = a.grantee
           WHERE n.nspname = $1 AND c.relname = 'state' AND a.grantee <> c.relowner
             AND a.privilege_type IN ('SELECT', 'UPDATE') GROUP BY r.rolname ORDER BY r.rolname""",
        namespace,
    )
    return {row["rolname"]: row["may_write"] for row in rows}


async def missing_reads(db: Database, role: str, relation: Relation, columns: Iterable[str]) -> list[str]:
    """Return the grants without which the role cannot read these columns."""
    return await _missing_columns(db, role, (relation.schema, relation.name, relation.oid), list(columns))


async def missing_for_rule(db: Database, role: str, rule: str) -> list[str]:
    """Return the grants that the present role lacks on the tables and functions that a rule names."""
    names, grants = sqltext.words(rule), []
    for table in await db.rows(_NAMED_TABLES, list(names)):
        named = [column for column in table["columns"] if column in names]
        if named or not await db.value("SELECT has_any_column_privilege($1::oid, 'SELECT')", table["oid"]):
            identity = (table["schema"], table["name"], table["oid"])
            grants += await _missing_columns(db, role, identity, named or table["columns"][:1])
    for function in await db.rows(_NAMED_FUNCTIONS, list(names)):
        grants += await _missing_usage(db, role, function["schema"])
        if not function["is_allowed"]:
            grants.append(f"GRANT EXECUTE ON FUNCTION {function['signature']} TO {quote(role)}")
    return grants


async def missing_writes(
    db: Database, role: str, namespace: str, tables: Iterable[str], privileges: tuple[str, ...] = WRITES
) -> list[str]:
    """Return the grants that the role lacks on some of Fanline's own tables."""
    rows = await db.rows(
        """SELECT DISTINCT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
                  unnest($privileges::text[]) wanted
           WHERE n.nspname = $schema AND c.relname = ANY ($tables::name[])
             AND NOT has_table_privilege($role, c.oid, wanted)
           ORDER BY c.relname""",
        role=role,
        schema=namespace,
        tables=list(tables),
        privileges=privileges,
    )
    names = ", ".join(f"{quote(namespace)}.{quote(row['relname'])}" for row in rows)
    grant = f"GRANT {', '.join(privileges)} ON {names} TO {quote(role)}"
    return await _missing_usage(db, role, namespace) + [grant] * bool(rows)


async def missing_executes(db: Database, role: str, namespace: str) -> list[str]:
    """Return the grant that the role lacks on Fanline's own functions, if it lacks one."""
    statement = """SELECT true FROM pg_proc f JOIN pg_namespace n ON n.oid = f.pronamespace
                   WHERE n.nspname = $2 AND NOT has_function_privilege($1, f.oid, 'EXECUTE')"""
    grant = f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {quote(namespace)} TO {quote(role)}"
    return [grant] if await db.value(statement, role, namespace) else []


async def _missing_columns(db: Database, role: str, table: tuple[str, str, int], columns: list[str]) -> list[str]:
    schema, name, oid = table
    unreadable = await db.value(
        """SELECT ARRAY(SELECT name FROM unnest($columns::text[]) name
                        WHERE NOT has_column_privilege($role, $table::oid, name, 'SELECT'))""",
        role=role,
        table=oid,
        columns=columns,
    )
    grant = f"GRANT SELECT ({', '.join(map(quote, unreadable))}) ON {quote(schema)}.{quote(name)} TO {quote(role)}"
    return await _missing_usage(db, role, schema) + [grant] * bool(unreadable)


async def _missing_usage(db: Database, role: str, schema: str) -> list[str]:
    statement = "SELECT NOT has_schema_privilege($1, oid, 'USAGE') FROM pg_namespace WHERE nspname = $2"
    lacking = await db.value(statement, role, schema)
    return [f"GRANT USAGE ON SCHEMA {quote(schema)} TO {quote(role)}"] if lacking else []
