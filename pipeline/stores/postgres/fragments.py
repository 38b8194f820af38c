"""The mapping as fragments of SQL, from which every statement about the application's tables is assembled.

Five aliases are documented, because rules use them: `p` is the post, `u` its author, `f` the follow, `b` a block and
`m` a mute. Fanline's own aliases begin with an underscore, so that they cannot capture a name in a rule. Each belongs
to one function, and a fragment that needs an outer value takes it as an argument.
"""

import re
from typing import NamedTuple

from pipeline.domain.sqltext import conjuncts
from pipeline.stores.postgres.database import literal, quote
from pipeline.stores.postgres.guards import Guards, Subject, subject_key
from pipeline.stores.postgres.layout import Layout
from pipeline.stores.postgres.state import build_epoch
from pipeline.stores.postgres.statements import FENCE, equals, lookup_join

_STORED_AHEAD_SECONDS = 60  # a post dated later is not cached, and makes the lists that lack it expire sooner instead
_CLOCK_SKEW_SECONDS = 30
_DAYLIGHT_SAVING_SECONDS = 3600
_RFC_3339 = 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'


class Exclusion(NamedTuple):
    """One way in which a row of the blocks or the mutes hides an author from a reader. All but `name` are SQL."""

    name: str
    table: str
    reader: str
    author: str
    active: str

    def hides(self, me: str, author: str) -> str:
        pair = f"{self.reader} = {me} AND {self.author} = {author}"
        return f"EXISTS (SELECT FROM {self.table} WHERE {pair} AND {self.active} {FENCE})"


class Fragments:
    """The SQL for each table, column and rule of a mapping. An argument named `me` is SQL for the reader's id."""

    def __init__(self, layout: Layout, namespace: str) -> None:
        self.layout = layout
        self.state = f"{quote(namespace)}.state"
        self.modes = f"{quote(namespace)}.modes"
        self.counted_authors = f"{quote(namespace)}.counted_authors"
        self.held_posts = f"{quote(namespace)}.held_posts"
        self.scheduled_searches = f"{quote(namespace)}.scheduled_searches"
        self.build_epoch = build_epoch(namespace)
        self.user_type, self.post_type = layout.user_ids.sql_type, layout.post_ids.sql_type
        self.own_posts = layout.mapping.own_posts
        self.guards = Guards(namespace)
        self._name_posts()
        self._name_follows()
        self._name_users()
        self.exclusions = self._exclusions()

    def _name_posts(self) -> None:
        posts, timed = self.layout.mapping.posts, self.layout.entries.timed
        self.posts = f"{self.layout.posts.sql} p"
        self.id, self.author = f"p.{quote(posts.id)}", f"p.{quote(posts.author)}"
        self.time = f"p.{quote(posts.created_at)}"
        self.time_type = self.layout.posts.columns[posts.created_at].type
        self.zone = literal(posts.time_zone or "UTC")
        self.now = f"(now() AT TIME ZONE {self.zone})" if self.time_type == "timestamp" else "now()"
        is_local_time = self.time_type == "timestamp" and posts.time_zone not in (None, "UTC")
        slack = _DAYLIGHT_SAVING_SECONDS if is_local_time else 0
        self._expire_early_by = _CLOCK_SKEW_SECONDS + slack
        self.horizon = f"({self.now} + interval '{_STORED_AHEAD_SECONDS + slack} seconds')"  # the latest cached date
        self.is_dated = f" AND {self.time} IS NOT NULL" if timed else ""
        self.candidate = self.guards.rule("posts.candidate", posts.candidate, self.post_in(self.posts)) + self.is_dated
        self.due = f"{self.time} <= {self.now}" if timed else "true"
        self.instant = f"({self.time} AT TIME ZONE {self.zone})" if self.time_type == "timestamp" else self.time
        # When to check a scheduled post. A change of the clocks can put its instant in the past before it is due.
        instant = self.instant
        later = f"CASE WHEN {instant} > now() THEN nullif({instant}, 'infinity') ELSE now() + interval '1 min' END"
        self.due_at = f"(CASE WHEN NOT {self.due} THEN {later} ELSE now() END)"
        self.sort_columns = {"_sort_time": self.time, "_sort_id": self.id} if timed else {"_sort_id": self.id}
        self.sort_types = [self.time_type, self.post_type] if timed else [self.post_type]
        self.newest_first = ", ".join(f"{column} DESC" for column in self.sort_columns.values())

    def _name_follows(self) -> None:
        follows = self.layout.mapping.follows
        self.follows = f"{self.layout.follows.sql} f"
        self.follower, self.followee = f"f.{quote(follows.follower)}", f"f.{quote(follows.followee)}"
        row = self._pair("the follow of {1} by {0}", self.follows, self.follower, self.followee)
        self.counts = self.guards.rule("follows.counts", follows.counts, row)

    def _name_users(self) -> None:
        users, relation = self.layout.mapping.users, self.layout.users
        self.users = f"{relation.sql} u" if relation else None
        self.user_id = f"u.{quote(users.id)}" if users else "NULL"
        self.user_visible = "true"
        if users and relation:
            source = f"FROM {self.users} WHERE {self.user_id} = {subject_key(0, self.user_type)}"
            row = Subject("user {}", [self.user_id], source, relation.kind == "v")
            self.user_visible = self.guards.rule("users.visible", users.visible, row)
        authors = f" JOIN {self.users} ON {lookup_join(self.user_id, self.author)}"
        self.posts_with_authors = self.posts + (authors if users else "")

    def _exclusions(self) -> list[Exclusion]:
        layout, exclusions = self.layout, []
        if (blocks := layout.mapping.blocks) and layout.blocks:
            table = f"{layout.blocks.sql} b"
            blocker, blocked = f"b.{quote(blocks.blocker)}", f"b.{quote(blocks.blocked)}"
            row = self._pair("the block of {1} by {0}", table, blocker, blocked, is_view=layout.blocks.kind == "v")
            active = self.guards.rule("blocks.active", blocks.active, row, on_error=True)
            exclusions.append(Exclusion("the reader blocks the author", table, blocker, blocked, active))
            exclusions.append(Exclusion("the author blocks the reader", table, blocked, blocker, active))
        if (mutes := layout.mapping.mutes) and layout.mutes:
            table, muter, muted = f"{layout.mutes.sql} m", f"m.{quote(mutes.muter)}", f"m.{quote(mutes.muted)}"
            row = self._pair("the mute of {1} by {0}", table, muter, muted, is_view=layout.mutes.kind == "v")
            active = self.guards.rule("mutes.active", mutes.active, row, on_error=True)
            exclusions.append(Exclusion("the reader mutes the author", table, muter, muted, active))
        return exclusions

    def post_in(self, tables: str) -> Subject:
        """Return the post `p` as the subject of a rule that reads these tables."""
        return Subject("post {}", [self.id], f"FROM {tables} WHERE {self.id} = {subject_key(0, self.post_type)}")

    def _pair(self, described: str, table: str, one: str, other: str, *, is_view: bool = False) -> Subject:
        match = f"{one} = {subject_key(0, self.user_type)} AND {other} = {subject_key(1, self.user_type)}"
        return Subject(described, [one, other], f"FROM {table} WHERE {match}", is_view)

    def key(self, columns: list[str] | None = None) -> str:
        """Return the sort key of `p`, or of these columns, in the binary form that `EntryCodec.from_key` reads."""
        senders = {"int8": "int8send"}
        pairs = zip(columns or self.sort_columns.values(), self.sort_types, strict=True)
        return " || ".join(f"{senders.get(kind, kind + '_send')}({column}::{kind})" for column, kind in pairs)

    def named_sort_columns(self) -> tuple[str, str]:
        """Return a select list that names the sort columns of `p`, and the newest-first order by those names."""
        columns = ", ".join(f"{column} AS {name}" for name, column in self.sort_columns.items())
        return columns, ", ".join(f"{name} DESC" for name in self.sort_columns)

    def expiry_ms(self, time: str) -> str:
        """Return the Unix time by which the lists that lack a post must expire, if it is too far ahead to cache."""
        if not self.layout.entries.timed:
            return "NULL::int8"
        due = f"extract(epoch FROM {time}) - extract(epoch FROM {self.now}) + extract(epoch FROM now())"
        return f"CASE WHEN {time} > {self.horizon} THEN (least({due} - {self._expire_early_by}, 1e11) * 1000)::int8 END"

    def as_text(self, time: str, kind: str) -> str:
        """Return a time as RFC 3339 in UTC. That has no earlier era, so " BC" follows where Postgres would add it."""
        zoned = f"{time} AT TIME ZONE {self.zone}" if kind == "timestamp" else time
        utc = f"({zoned} AT TIME ZONE 'UTC')"
        era = f"""CASE WHEN {utc} < '0001-01-01' THEN '{_RFC_3339} BC' ELSE '{_RFC_3339}' END"""
        return f"coalesce(to_char({utc}, {era}), {time}::text)"

    def is_pulled(self, author: str) -> str:
        return f"EXISTS (SELECT FROM {self.modes} _mode WHERE _mode.author_id = {author} AND _mode.pulled {FENCE})"

    def followees(self, me: str) -> str:
        """Return a query with one column: the authors whose posts are candidates for this reader's feed."""
        mine = f"FROM {self.follows} WHERE {equals(self.follower, me)} AND {self.counts}"
        own = f" UNION SELECT {me}" if self.own_posts else ""
        return f"SELECT DISTINCT {self.followee}::{self.user_type} {mine}{own}"

    def receives(self, me: str, author: str, rule: str = "true") -> str:
        """Return the condition that the reader follows the author or is the author, and that `rule` then holds."""
        pair = f"{self.follower} = {me} AND {self.followee} = {author}"
        follows = f"EXISTS (SELECT FROM {self.follows} WHERE {pair} AND {self.counts} AND {rule} {FENCE})"
        if not self.own_posts:
            return follows
        return f"({follows} OR ({me} = {author} AND {self.without_follow(rule)}))"

    def without_follow(self, rule: str) -> str:
        """Return the condition that a rule holds when every column of the follow `f` is NULL."""
        return f"EXISTS (SELECT FROM (SELECT) _one_row LEFT JOIN {self.follows} ON false WHERE {rule})"

    def reader_rule(self, me: str) -> str:
        """Return `posts.visible` for this reader. It needs `posts_with_authors` and the follow `f` in scope."""
        return self._visible(self.layout.mapping.posts.visible or "true", me)

    def split_reader_rule(self, me: str) -> tuple[str, str | None]:
        """Return the part of `posts.visible` that is the same for all readers, and the rest if there is any."""
        names = "|".join(map(re.escape, ["me", "f", *self.layout.follows.columns]))
        # A name after another alias, such as `p.id`, is not the follow's.
        about_reader = re.compile(rf"""(?<![\w.])(?<!\.")({names})(?!\w)""", re.IGNORECASE)
        parts = conjuncts(self.layout.mapping.posts.visible or "true")
        common = "\nAND ".join(part for part in parts if not about_reader.search(part))
        rest = "\nAND ".join(part for part in parts if about_reader.search(part))
        shared = self.guards.rule("posts.visible", common or "true", self.post_in(self.posts_with_authors))
        return shared, self._visible(rest, me) if rest else None

    def _visible(self, rule: str, me: str) -> str:
        post = subject_key(0, self.post_type)
        reader, follower = subject_key(1, self.user_type), subject_key(2, self.user_type)
        follow = f"{self.follower} = {follower} AND {self.followee} = {self.author} AND {self.counts}"
        source = f"FROM {self.posts_with_authors} LEFT JOIN {self.follows} ON {follow} WHERE {self.id} = {post}"
        row = Subject("post {}", [self.id, me, self.follower], source)
        return self.guards.rule("posts.visible", rule, row, me=(me, reader))

    def not_hidden(self, me: str, author: str) -> str:
        """Return the condition that no block or mute hides the author from the reader."""
        return " AND ".join([f"NOT {each.hides(me, author)}" for each in self.exclusions] or ["true"])

    def author_shown(self, me: str, author: str) -> str:
        """Return the rules that hide all of an author's posts or none."""
        active = f"EXISTS (SELECT FROM {self.users} WHERE {self.user_id} = {author} AND {self.user_visible} {FENCE})"
        return f"{active if self.users else 'true'} AND {self.not_hidden(me, author)}"

    @property
    def shown(self) -> str:
        """The rules that are the same for every reader, as a condition on `posts_with_authors`."""
        return f"{self.candidate} AND {self.due} AND {self.user_visible}"

    def shown_to(self, me: str) -> str:
        """Return every rule of one reader's feed, as a condition on `posts_with_authors`."""
        receives = self.receives(me, self.author, self.reader_rule(me))
        return f"{self.shown} AND {receives} AND {self.not_hidden(me, self.author)}"
