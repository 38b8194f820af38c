"""The mapping, joined with what Postgres's catalogue says about its tables."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from pipeline.config.mapping import Mapping
from pipeline.domain import sqltext
from pipeline.domain.entries import EntryCodec
from pipeline.domain.ids import IdCodec
from pipeline.stores.postgres.database import quote

ALIASES = {"posts": "p", "follows": "f", "users": "u", "blocks": "b", "mutes": "m"}
WHOLE_ROW = ""  # listed among a rule's columns if it uses the row as one value; no column has this name

# The arguments with which a mapping is dumped to leave only the keys that decide what is stored.
STORED_KEYS: dict[str, Any] = {
    "include": {"own_posts": True, "posts": True, "follows": True},
    "exclude": {"posts": {"fields", "visible"}},
}


class Rule(NamedTuple):
    """A SQL condition of the mapping. It may use the rows of `sections`, and statements join `beside` to them."""

    place: str
    text: str
    sections: tuple[str, ...]
    beside: tuple[str, ...] = ()
    is_stored: bool = False


class Column(NamedTuple):
    """A column as the catalogue describes it."""

    type: str
    precision: int  # -1 if the type's own
    nullable_with_default: bool
    generated: bool
    declared: str  # the type as SQL writes it, without a domain over it
    is_enum: bool
    type_oid: int  # of the column's own type, which may be a domain


@dataclass(frozen=True)
class Relation:
    """A table or view as the catalogue describes it. `kind` is its `relkind`.

    `identity` lists the columns that a change's `before` row really holds, in every partition.
    `reads` has the columns that Postgres says each of the mapping's rules reads, by the rule's text.
    """

    schema: str
    name: str
    oid: int
    kind: str
    columns: dict[str, Column]
    identity: frozenset[str]
    reads: dict[str, frozenset[str]] = field(default_factory=dict)

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"

    def columns_in(self, rule: str, *others: str) -> tuple[str, ...]:
        """Return the columns that a rule reads, and `others`. For a rule that does not parse, go by its words."""
        names = {*(self.reads[rule] if rule in self.reads else sqltext.identifiers(rule)), *others}
        return tuple(name for name in self.columns if name in names or WHOLE_ROW in names)


@dataclass(frozen=True)
class Layout:
    """A mapping that has been checked: its tables as they are in Postgres, and the codecs for their ids."""

    mapping: Mapping
    posts: Relation
    follows: Relation
    users: Relation | None
    blocks: Relation | None
    mutes: Relation | None
    user_ids: IdCodec
    entries: EntryCodec

    @property
    def post_ids(self) -> IdCodec:
        return self.entries.ids

    @property
    def relations(self) -> list[Relation]:
        return [each for each in (self.posts, self.follows, self.users, self.blocks, self.mutes) if each]

    @cached_property
    def watched_post_columns(self) -> tuple[str, ...]:
        """The columns that decide which cached lists hold a post, and where. Only these reach Kafka."""
        posts = self.mapping.posts
        time = [posts.created_at] if self.entries.timed else []
        return self.posts.columns_in(posts.candidate, posts.id, posts.author, *time)

    @cached_property
    def watched_follow_columns(self) -> tuple[str, ...]:
        follows = self.mapping.follows
        return self.follows.columns_in(follows.counts, follows.follower, follows.followee)

    @cached_property
    def rules(self) -> str:
        """The digest of the stored rules, which every process of a deployment must share."""
        return rules_digest(self.mapping, self.user_ids.sql_type, self.post_ids.sql_type)


def rules_digest(mapping: Mapping, user_type: str, post_type: str) -> str:
    """Return a digest of all that decides what is stored. Rules that only filter reads are not part of it."""
    stored = mapping.model_dump_json(**STORED_KEYS)
    return hashlib.sha256(f"{stored} {user_type} {post_type}".encode()).hexdigest()[:8]


def rules_of(mapping: Mapping) -> list[Rule]:
    users = ("users",) if mapping.users else ()
    rules = [
        Rule("posts.candidate", mapping.posts.candidate, ("posts",), (*users, "follows"), is_stored=True),
        Rule("follows.counts", mapping.follows.counts, ("follows",), ("posts", *users), is_stored=True),
    ]
    if mapping.posts.visible:
        rules.append(Rule("posts.visible", mapping.posts.visible, ("posts", *users, "follows")))
    if mapping.users:
        rules.append(Rule("users.visible", mapping.users.visible, users, ("posts",)))
    if mapping.blocks:
        rules.append(Rule("blocks.active", mapping.blocks.active, ("blocks",)))
    if mapping.mutes:
        rules.append(Rule("mutes.active", mapping.mutes.active, ("mutes",)))
    return rules


def columns_named(mapping: Mapping, section: str, relation: Relation) -> list[str]:
    """Return the columns of a section's table that its keys name or that a rule reads."""
    others = {"schema_name", "table", "order_by", "time_zone", "candidate", "visible", "counts", "active"}
    keys = getattr(mapping, section).model_dump(exclude=others)
    names = {*keys.pop("fields", {}).values(), *keys.values()}
    for rule in rules_of(mapping):
        if section in rule.sections:
            names.update(relation.columns_in(rule.text))
    return [name for name in relation.columns if name in names]
