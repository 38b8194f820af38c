"""The first posts of some feeds, by the plain query of a mapping that may not have been adopted."""

from collections.abc import Sequence

from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.fragments import Fragments, equals


async def first_posts(db: Database, sql: Fragments, users: Sequence[Id], limit: int) -> dict[Id, list[str]]:
    """Return the ids of the newest posts that each user sees."""
    me = f"$1::{sql.user_type}"
    columns = ", ".join(f"{column} AS _s{n}" for n, column in enumerate(sql.sort_columns))
    order = ", ".join(f"_s{n} DESC" for n in range(len(sql.sort_columns)))
    statement = f"""
        SELECT _p._post::text FROM ({sql.followees(me)}) _f, LATERAL (
            SELECT {sql.id} AS _post, {columns} FROM {sql.posts_with_authors}
            WHERE {equals(sql.author, "_f._id")} AND {sql.shown_to(me)} ORDER BY {sql.newest_first} LIMIT $2
        ) _p ORDER BY {order} LIMIT $2"""
    return {user: [row[0] for row in await db.rows(statement, user, limit)] for user in users}
