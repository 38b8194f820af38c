"""The statements behind suggestions: recent posts of the most followed authors, and which a stranger may see."""

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.domain import sqltext
from pipeline.domain.ids import Id
from pipeline.errors import FanlineError, UsageError
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.errors import sqlstate
from pipeline.stores.postgres.follow_sample import percent_for, tally
from pipeline.stores.postgres.fragments import Fragments, equals
from pipeline.stores.postgres.guards import FailClosed, Subject
from pipeline.stores.postgres.hydration import Wanted, item_json, items_within

_PAGES = 200
_AUTHORS = 100
_LOOKED_AT = 20  # of each author's newest posts
_MOST = 1000


class PopularPost(NamedTuple):
    """`reach` is in proportion to its author's followers. `item` holds only the fields that the score needs."""

    id: Id
    author: Id
    reach: int
    item: str


class Popular:
    """`public` is the rule for a post that anyone may be shown. `scored` names the numeric fields of its score."""

    def __init__(self, db: Database, sql: Fragments, public: str, scored: Iterable[str]) -> None:
        self._db, self._guarded, self._sql, self._public = db, FailClosed(db, sql), sql, public
        me = f"(SELECT $1::{sql.user_type})"
        row = Subject("post {}", [sql.id], f"FROM {sql.posts_with_authors} WHERE {sql.id} = $1[1]::{sql.post_type}")
        rule = sql.guards.rule("suggest_where", public, row)
        fields = ", ".join(f"_j.{quote(field)}" for field in ("created_at", *scored))
        self._recent = f"""
            SELECT _s.* FROM ({tally(sql, sql.followee)} ORDER BY 2 DESC, 1 LIMIT {_AUTHORS}) _t,
            LATERAL (
                SELECT {sql.id} AS _id, row_number() OVER (ORDER BY {sql.newest_first}) AS _n FROM {sql.posts}
                WHERE {equals(sql.author, "_t._id")} AND {sql.candidate} AND {sql.due}
                ORDER BY {sql.newest_first} LIMIT {_LOOKED_AT}
            ) _e,
            LATERAL (
                SELECT _e._id, _t._id, _t._hits, row_to_json(_k)::text
                FROM {sql.posts_with_authors}, {item_json(sql, ids_only=False)}, LATERAL (SELECT {fields}) _k
                WHERE {sql.id} = _e._id AND {sql.shown} AND {rule} OFFSET 0
            ) _s ORDER BY _e._n, _t._hits DESC LIMIT {_MOST}"""
        stranger = f"""{sql.author} <> {me} AND NOT {sql.receives(me, sql.author)}
            AND {sql.without_follow(sql.reader_rule(me))} AND {sql.not_hidden(me, sql.author)}"""
        shown = f"{sql.shown} AND {rule} AND {stranger}"
        self._shown = {ids_only: items_within(sql, shown, ids_only=ids_only) for ids_only in (False, True)}

    async def check(self) -> None:
        if not sqltext.is_balanced(self._public):
            raise UsageError("suggest_where: its brackets do not match.")
        try:
            await self._db.rows(
                f"SELECT FROM {self._sql.posts_with_authors} WHERE {sqltext.bind(self._public)} LIMIT 0"
            )
        except FanlineError as failure:
            if not sqlstate(failure).startswith(("42", "22", "0A")):
                raise
            raise UsageError(f"suggest_where: {failure}. It is SQL over the post `p` and its author `u`.") from None

    async def recent(self) -> list[PopularPost]:
        rows = await self._guarded.rows(self._recent, await percent_for(self._db, self._sql, _PAGES))
        return [PopularPost(*row) for row in rows]

    async def shown(self, wanted: Wanted, *, ids_only: bool) -> list[str]:
        """Return the items of those posts that the user may see without following their authors."""
        rows = await self._guarded.rows(self._shown[ids_only], *wanted)
        return [item for _, _, item, _ in sorted(map(tuple, rows))]
