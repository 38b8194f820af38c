"""The statements behind suggestions: recent posts of the most followed authors, and which a stranger may see."""

from typing import NamedTuple

from pipeline.errors import BadData, Unavailable, UsageError
from pipeline.rules import sqltext
from pipeline.rules.ids import Id
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.follow_sample import percent_for, tally
from pipeline.stores.postgres.fragments import Fragments, equals
from pipeline.stores.postgres.hydration import item_json

_PAGES = 200
_AUTHORS = 100
_LOOKED_AT = 20  # of each author's newest posts
_MOST = 1000


class PopularPost(NamedTuple):
    """`reach` is in proportion to its author's followers."""

    id: Id
    author: Id
    reach: int
    item: str


class Popular:
    """`public` is the rule for a post that anyone may be shown."""

    def __init__(self, db: Database, sql: Fragments, public: str) -> None:
        self._db, self._sql, self._public = db, sql, public
        me = f"(SELECT $1::{sql.user_type})"
        rule = sqltext.bind(public)
        self._recent = f"""
            SELECT _s.* FROM ({tally(sql, sql.followee)} ORDER BY 2 DESC, 1 LIMIT {_AUTHORS}) _t,
            LATERAL (
                SELECT {sql.id} AS _id, row_number() OVER (ORDER BY {sql.newest_first}) AS _n FROM {sql.posts}
                WHERE {equals(sql.author, "_t._id")} AND {sql.candidate} AND {sql.due}
                ORDER BY {sql.newest_first} LIMIT {_LOOKED_AT}
            ) _e,
            LATERAL (
                SELECT _e._id, _t._id, _t._hits, row_to_json(_j)::text
                FROM {sql.posts_with_authors}, {item_json(sql, ids_only=False)}
                WHERE {sql.id} = _e._id AND {sql.shown} AND {rule} OFFSET 0
            ) _s ORDER BY _e._n, _t._hits DESC LIMIT {_MOST}"""
        stranger = f"""{sql.author} <> {me} AND NOT {sql.receives(me, sql.author)}
            AND {sql.without_follow(sql.reader_rule(me))} AND {sql.not_hidden(me, sql.author)}"""
        self._shown = {
            ids_only: f"""
                SELECT _s._item FROM unnest((SELECT $2::{sql.post_type}[])) WITH ORDINALITY _e (_id, _place),
                LATERAL (
                    SELECT row_to_json(_j)::text AS _item
                    FROM {sql.posts_with_authors}, {item_json(sql, ids_only=ids_only)}
                    WHERE {sql.id} = _e._id AND {sql.shown} AND {rule} AND {stranger} OFFSET 0
                ) _s ORDER BY _e._place LIMIT (SELECT $3::int)"""
            for ids_only in (False, True)
        }

    async def check(self) -> None:
        if not sqltext.is_balanced(self._public):
            raise UsageError("suggest_where: its brackets do not match.")
        try:
            await self._db.rows(
                f"SELECT FROM {self._sql.posts_with_authors} WHERE {sqltext.bind(self._public)} LIMIT 0"
            )
        except (Unavailable, BadData) as failure:
            if not str(getattr(failure.__cause__, "sqlstate", "")).startswith(("42", "22", "0A")):
                raise
            raise UsageError(f"suggest_where: {failure}. It is SQL over the post `p` and its author `u`.") from None

    async def recent(self) -> list[PopularPost]:
        rows = await self._db.rows(self._recent, await percent_for(self._db, self._sql, _PAGES))
        return [PopularPost(*row) for row in rows]

    async def shown(self, user: Id, posts: list[Id], most: int, *, ids_only: bool) -> list[str]:
        """The first `most` of these posts that the user may see without following their authors."""
        return [row[0] for row in await self._db.rows(self._shown[ids_only], user, posts, most)]
