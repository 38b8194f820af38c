"""The statements behind suggestions: recent posts of the most followed authors, and which a non-follower may see."""

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.domain import sqltext
from pipeline.domain.ids import Id
from pipeline.errors import FanlineError, UsageError
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.errors import sqlstate
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed
from pipeline.stores.postgres.hydration import HydrationRequest, item_json, items_within
from pipeline.stores.postgres.sampling import follows_by_account, percent_for
from pipeline.stores.postgres.statements import FENCE, equals, opaque, statement

_SAMPLED_PAGES = 200
_MAX_AUTHORS = 100
_MAX_POSTS_PER_AUTHOR = 20
_MAX_POSTS = 1000


class PopularPost(NamedTuple):
    """A post to suggest. `reach` is in proportion to its author's followers, and `item` has only the scored fields."""

    id: Id
    author: Id
    reach: int
    item: str


class Popular:
    """Finds posts to suggest. `public` is the rule for a post that anyone may see. `scored` names numeric fields."""

    def __init__(self, db: Database, sql: Fragments, public: str, scored: Iterable[str]) -> None:
        self._pool, self._db, self._sql, self._public = db, FailClosed(db, sql.guards), sql, public
        self._recent = _recent(sql, public, scored)
        self._shown = {ids_only: _shown(sql, public, ids_only) for ids_only in (False, True)}

    async def check(self) -> None:
        """Raise a UsageError unless the `public` rule is valid SQL."""
        if not sqltext.is_balanced(self._public):
            raise UsageError("suggest_where: its brackets do not match.")
        try:
            await self._db.rows(_check(self._sql, self._public))
        except FanlineError as failure:
            if not sqlstate(failure).startswith(("42", "22", "0A")):
                raise
            raise UsageError(f"suggest_where: {failure}. It is SQL over the post `p` and its author `u`.") from None

    async def recent(self) -> list[PopularPost]:
        percent = await percent_for(self._pool, self._sql, _SAMPLED_PAGES)
        return [PopularPost(**row) for row in await self._db.rows(self._recent, percent=percent)]

    async def shown(self, request: HydrationRequest, *, ids_only: bool) -> list[str]:
        """Return the items of those posts that the user may see without following their authors."""
        rows = await self._db.rows(self._shown[ids_only], **request._asdict())
        return [row["item"] for row in sorted(rows, key=lambda row: row["place"])]


@statement
def _check(sql: Fragments, public: str) -> str:
    """Has Postgres parse and plan `suggest_where`. Run by the reader, when it starts with suggestions on."""
    return f"SELECT FROM {sql.posts_with_authors} WHERE {sqltext.bind(public)} LIMIT 0"


@statement
def _recent(sql: Fragments, public: str, scored: Iterable[str]) -> str:
    """Returns the newest public posts of the authors who have the most followers in $percent of the follows.

    Run by the reader, to refresh its list of posts to suggest.
    """
    item = item_json(sql, ids_only=False, keys=("created_at", *scored))
    return f"""
        SELECT _suggestion.* FROM (
            SELECT * FROM ({follows_by_account(sql, sql.followee, "$percent")}) _account (_id, _follows)
            ORDER BY _follows DESC, _id LIMIT {_MAX_AUTHORS}
        ) _author,
        LATERAL (
            SELECT {sql.id} AS _id, row_number() OVER (ORDER BY {sql.newest_first}) AS _rank FROM {sql.posts}
            WHERE {equals(sql.author, "_author._id")} AND {sql.candidate} AND {sql.due}
            ORDER BY {sql.newest_first} LIMIT {_MAX_POSTS_PER_AUTHOR}
        ) _post,
        LATERAL (
            SELECT _post._id AS id, _author._id AS author, _author._follows AS reach, _json._text AS item
            FROM {sql.posts_with_authors}, LATERAL ({item}) _json (_text)
            WHERE {sql.id} = _post._id AND {_is_public(sql, public)} {FENCE}
        ) _suggestion
        ORDER BY _post._rank, _author._follows DESC LIMIT {_MAX_POSTS}"""


@statement
def _shown(sql: Fragments, public: str, ids_only: bool) -> str:
    """Returns the items of up to $limit of $posts that may be suggested to $user, until they reach $max_bytes.

    Run by the reader, to fill a short page with suggestions.
    """
    me = opaque(f"$user::{sql.user_type}")
    shown = f"""{_is_public(sql, public)} AND {sql.author} <> {me} AND NOT {sql.receives(me, sql.author)}
        AND {sql.without_follow(sql.reader_rule(me))} AND {sql.not_hidden(me, sql.author)}"""
    return items_within(sql, shown, "$posts", "$limit", "$max_bytes", ids_only=ids_only)


def _is_public(sql: Fragments, public: str) -> str:
    return f"{sql.shown} AND {sql.guards.rule('suggest_where', public, sql.post_in(sql.posts_with_authors))}"
