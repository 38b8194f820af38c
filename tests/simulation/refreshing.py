"""A client that reads one first page, and from then on only refreshes."""

from collections import Counter
from datetime import timedelta

from pipeline.dev.demo.application import PROMISED_FEED
from pipeline.domain import cursors

LATE_COMMIT_SECONDS = 1  # in place of five minutes, so that the bound in its cursor rises within a run

# Lateness is measured from the last delivery and not by the clock, so that a slow machine owes the client no less.
_POSTS = f"""SELECT id::text, created_at::text, id IN ({PROMISED_FEED}),
                    created_at > greatest($2, (SELECT delivered_at FROM {{}}.state) - $3::interval) FROM posts"""


class Skipped(AssertionError):
    """Refreshing never brought a new post, or brought it twice."""


class RefreshingClient:
    """A client that must get each new post that committed in time, and has stayed at one place in its feed."""

    def __init__(self, site, user, random, tally):
        self._site, self._user, self._random, self._tally = site, user, random, tally
        self._newest = self._continuation = self._since = None
        self._existed, self._owed, self._given = set(), set(), Counter()

    async def after_a_commit(self):
        """Note which posts it must get, and perhaps read one page, so that commits fall between a refresh's pages."""
        query, allowance = _POSTS.format(self._site.name), timedelta(seconds=LATE_COMMIT_SECONDS)
        posts = await self._site.db.fetch(query, self._user, self._since, allowance)
        shown = {(post, date): is_recent for post, date, is_shown, is_recent in posts if is_shown}
        new = {key for key, is_recent in shown.items() if is_recent and key[0] not in self._existed}
        self._owed = (self._owed | new) & shown.keys() if self._newest else set()
        self._existed |= {row[0] for row in posts}
        if self._random.random() < 0.6:
            await self._read_a_page()

    async def check(self):
        """Finish any refresh under way and make one more, once the workers have caught up."""
        await self.after_a_commit()
        for _ in range(2):
            await self._read_a_page()
            while self._continuation:
                await self._read_a_page()
        if wrong := {post: self._given[post] for post, _ in self._owed if self._given[post] != 1}:
            raise Skipped(f"user {self._user} was given these posts so many times: {wrong}")
        self._tally["refreshed post"] += len(self._owed)

    async def _read_a_page(self):
        reader, limit = self._site.reader, self._random.choice([1, 2, 20])
        order, cursor = self._continuation or (self._random.choice(["newest", "newest", "ranked"]), None)
        if self._newest is None:
            self._newest = (await reader.read(self._user, limit=limit, order=order)).newest_cursor
            self._since = await self._site.db.fetchval("SELECT clock_timestamp()")
            return
        page = await reader.read(self._user, limit=limit, order=order, cursor=cursor, newer_than=self._newest)
        self._given.update(item["id"] for item in page.items)
        self._continuation = page.next_cursor and (order, page.next_cursor)
        if cursor is None:
            old, new = (
                cursors.decode(each, reader.postgres.queries.layout.entries)
                for each in (self._newest, page.newest_cursor)
            )
            self._tally["refresh bound rose"] += new.until < old.until
            self._newest = page.newest_cursor
