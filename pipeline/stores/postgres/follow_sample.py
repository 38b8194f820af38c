"""Reading a bounded number of the follows table's pages, however large it is."""

from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments

_PAGES = """
SELECT sum(pg_relation_size(oid))::float8 / current_setting('block_size')::int FROM pg_class
WHERE oid = $1 OR oid IN (SELECT relid FROM pg_partition_tree($1))"""


async def percent_for(db: Database, sql: Fragments, pages: int) -> float:
    """The share of the table that is about `pages` pages. It needs no statistics."""
    total: float = await db.value(_PAGES, sql.layout.follows.oid)
    return 100 * pages / max(total, pages)


def tally(sql: Fragments, column: str) -> str:
    """A query for each `_id` in a column and its `_hits`, in the sample of $1 percent."""
    return f"""SELECT {column}::{sql.user_type} AS _id, count(*) AS _hits
        FROM {sql.follows} TABLESAMPLE SYSTEM ($1::float4) REPEATABLE (1)
        WHERE {sql.counts} AND {column} IS NOT NULL GROUP BY 1"""
