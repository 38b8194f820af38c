"""Checking, by their foreign keys, that the columns which the mapping compares hold ids of the same thing."""

from itertools import combinations
from typing import NamedTuple

from pipeline.config.mapping import Mapping
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.layout import Relation
from pipeline.stores.postgres.mistakes import Mistake

# A column and all that its foreign keys lead to, each with whether the chain ends there and whether it is referenced.
_CHAIN = """
WITH RECURSIVE keys AS NOT MATERIALIZED (SELECT * FROM pg_constraint WHERE contype = 'f' AND conparentid = 0),
chain (relid, num) AS (
    SELECT attrelid, attnum FROM pg_attribute WHERE attrelid = $1 AND attname = $2
    UNION
    SELECT k.confrelid, k.confkey[array_position(k.conkey, num)]
    FROM chain JOIN keys k ON k.conrelid = relid AND num = ANY (k.conkey)
)
SELECT format('%s (%I)', relid::regclass, attname) AS name,
       NOT EXISTS (SELECT FROM keys WHERE conrelid = relid AND num = ANY (conkey)) AS is_end,
       EXISTS (SELECT FROM keys WHERE confrelid = relid AND num = ANY (confkey)) AS is_referenced
FROM chain JOIN pg_attribute ON (attrelid, attnum) = (relid, num)"""

_AUTHOR = ("posts.author", "follows.followee")
_READER = ("follows.follower",)


class _Chain(NamedTuple):
    """The columns that a column's foreign keys lead through, and the one at which they end."""

    columns: frozenset[str]
    end: str


async def mixed_ids(db: Database, mapping: Mapping, relations: dict[str, Relation]) -> list[Mistake]:
    """Return a mistake for each feature that would compare ids of different things.

    A column that neither has a foreign key nor is the target of one may hold anything, and is not questioned.
    """
    groups: list[tuple[tuple[str, ...], str, str]]
    groups = [(_AUTHOR, "feeds would hold an unrelated author's posts", "Map other columns.")]
    if mapping.users:
        effect = "posts would get an unrelated user's row"
        groups.append(((*_AUTHOR, "users.id"), effect, "Map the authors' own table, or set `users = false`."))
    if mapping.blocks:
        places: tuple[str, ...] = (*_AUTHOR, *_READER, "blocks.blocker", "blocks.blocked")
        groups.append((places, "an unrelated user's blocks would apply", "Map other columns, or set `blocks = false`."))
    if mapping.mutes:
        effect, advice = "an unrelated user's mutes would apply", "Map other columns, or set `mutes = false`."
        groups += [((*_READER, "mutes.muter"), effect, advice), ((*_AUTHOR, "mutes.muted"), effect, advice)]
    if mapping.own_posts:
        effect = "feeds would hold an unrelated user's posts as their own"
        groups.append(((*_AUTHOR, *_READER), effect, "Map other columns, or set `own_posts = false`."))

    chains = {}
    for place in {place for places, _, _ in groups for place in places}:
        section, key = place.split(".")
        if section in relations:
            rows = await db.rows(_CHAIN, relations[section].oid, getattr(getattr(mapping, section), key))
            if any(row["is_referenced"] for row in rows):
                end = next((row["name"] for row in rows if row["is_end"]), rows[-1]["name"])
                chains[place] = _Chain(frozenset(row["name"] for row in rows), end)

    mistakes = []
    for places, effect, advice in groups:
        pairs = combinations([place for place in places if place in chains], 2)
        for first, second in pairs:
            is_reported = places != _AUTHOR and (first, second) == _AUTHOR
            if not is_reported and chains[first].columns.isdisjoint(chains[second].columns):
                text = (
                    f"mapping.{second} holds ids of {chains[second].end}, but mapping.{first} holds ids of "
                    f"{chains[first].end}, so {effect}. {advice}"
                )
                mistakes.append(Mistake(text))
                break
    return mistakes
