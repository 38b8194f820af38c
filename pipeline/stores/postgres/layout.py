"""The mapping, joined with what Postgres's catalogue says about its tables."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipeline.mapping import Mapping
from pipeline.rules import sqltext
from pipeline.rules.entries import EntryCodec
from pipeline.rules.ids import IdCodec
from pipeline.stores.postgres.database import quote


class Column(NamedTuple):
    type: str
    precision: int  # -1 if the type's own
    nullable_with_default: bool
    generated: bool
    declared: str  # the type as SQL writes it, without a domain over it
    is_enum: bool


@dataclass(frozen=True)
class Relation:
    """`identity` lists the columns that a change's `before` row truly holds, in every partition."""

    schema: str
    name: str
    oid: int
    kind: str
    columns: dict[str, Column]
    identity: frozenset[str]

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"

    def columns_in(self, rule: str, *others: str) -> tuple[str, ...]:
        names = sqltext.identifiers(rule) | set(others)
        return tuple(name for name in self.columns if name in names)


@dataclass(frozen=True)
class Layout:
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
        """The columns that decide which windows hold a post, and where. Only these reach Kafka."""
        posts = self.mapping.posts
        time = [posts.created_at] if self.entries.timed else []
        return self.posts.columns_in(posts.candidate, posts.id, posts.author, *time)

    @cached_property
    def watched_follow_columns(self) -> tuple[str, ...]:
        follows = self.mapping.follows
        return self.follows.columns_in(follows.counts, follows.follower, follows.followee)

    def columns_read(self) -> list[tuple[Relation, tuple[str, ...]]]:
        """For each table, the columns that its section or a rule about it names."""
        found = []
        for name in ("posts", "follows", "users", "blocks", "mutes"):
            if relation := getattr(self, name):
                keys = getattr(self.mapping, name).model_dump(exclude={"schema_name", "table", "order_by", "time_zone"})
                fields = keys.pop("fields", {}).values()
                rules = [keys.pop(key, None) or "" for key in ("candidate", "visible", "counts", "active")]
                rules += [self.mapping.posts.visible or ""]
                found.append((relation, relation.columns_in("\n".join(rules), *keys.values(), *fields)))
        return found

    @cached_property
    def rules(self) -> str:
        """A digest of all that decides what is stored. Rules that only filter reads are not part of it."""
        stored = self.mapping.model_dump_json(
            include={"own_posts": True, "posts": True, "follows": True},
            exclude={"posts": {"fields", "visible"}},
        )
        types = f"{self.user_ids.sql_type} {self.post_ids.sql_type}"
        return hashlib.sha256(f"{stored} {types}".encode()).hexdigest()[:8]
