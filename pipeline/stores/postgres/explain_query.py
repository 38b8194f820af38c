"""The rules of a read, evaluated one by one for one reader and one post."""

from typing import NamedTuple

from pipeline.domain.ids import Id
from pipeline.stores.postgres.database import Database, quote
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.guards import FailClosed, RuleError

_LONGEST_VALUE = 60


class Verdicts(NamedTuple):
    """`rules` says of each rule whether it lets the post through. `values` are the columns that `candidate` reads."""

    author: Id | None
    entry: bytes | None
    created_at: str | None
    shown: bool
    rules: dict[str, bool]
    values: dict[str, str | None]
    errors: list[RuleError]


async def verdicts(db: Database, sql: Fragments, user: Id, post: Id) -> Verdicts | None:
    """None if there is no such post. `shown` is the read's own condition, not a summary of the others."""
    me, layout = f"(SELECT $1::{sql.user_type})", sql.layout
    rules, columns = _rules(sql, me), layout.posts.columns_in(layout.mapping.posts.candidate)
    authors = f"LEFT JOIN {sql.users} ON {sql.user_id} = {sql.author}" if sql.users else ""
    passes = ", ".join(f"({condition}) IS TRUE" for condition in rules.values())
    values = ", ".join(f"left(p.{quote(column)}::text, {_LONGEST_VALUE})" for column in columns)
    rows, errors = await FailClosed(db, sql).rows_and_errors(
        f"""SELECT {sql.author}, {sql.key()}, {sql.as_text(sql.time, sql.time_type)},
                   ({_author_exists(sql)} AND {sql.shown_to(me)}) IS TRUE, ARRAY[{passes}], ARRAY[{values}]::text[]
            FROM {sql.posts} {authors} WHERE {sql.id} = $2::{sql.post_type} ORDER BY 4 DESC LIMIT 1""",
        user,
        post,
    )
    if not rows:
        return None
    author, key, created_at, shown, passed, texts = rows[0]
    named = dict(zip(rules, passed, strict=True)), dict(zip(columns, texts, strict=True))
    return Verdicts(author, key and layout.entries.from_key(key), created_at, shown, *named, errors)


def _author_exists(sql: Fragments) -> str:
    return f"{sql.user_id if sql.users else sql.author} IS NOT NULL"


def _rules(sql: Fragments, me: str) -> dict[str, str]:
    """Each rule's SQL, by what it means when it hides a post."""
    mapping = sql.layout.mapping
    follows = sql.receives(me, sql.author)
    counted = "" if mapping.follows.counts == "true" else f", or the follow fails `{_line(mapping.follows.counts)}`"
    rules = {
        f"the post fails `{_line(mapping.posts.candidate)}`": sql.candidate,
        "the post is dated in the future": sql.due,
        "the author does not exist": _author_exists(sql),
        f"the reader does not follow the author{counted}": follows,
    }
    if mapping.users:
        rules[f"the author fails `{_line(mapping.users.visible)}`"] = f"{sql.user_id} IS NULL OR {sql.user_visible}"
    if mapping.posts.visible:
        allowed = sql.receives(me, sql.author, sql.reader_rule(me))
        rules[f"for this reader, the post fails `{_line(mapping.posts.visible)}`"] = f"NOT {follows} OR {allowed}"
    return rules | {hider.name: f"NOT {hider.hides(me, sql.author)}" for hider in sql.hiders}


def _line(rule: str) -> str:
    return " ".join(rule.split())
