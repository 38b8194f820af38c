"""Comparing cached feeds with SQL, without changing either. Postgres is read before the window it is held against."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pipeline.concurrency import for_each
from pipeline.domain.batches import slices
from pipeline.domain.cached_list import CachedList
from pipeline.domain.holes import holes, is_trusted
from pipeline.domain.ids import Id
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.redis.cached_lists import MAX_PULLED
from pipeline.stores.redis.writes import pulled_authors

_FEEDS_AT_ONCE = 2
_FETCHED_AT_ONCE = 100


class Hole(NamedTuple):
    """Something that one build of a window, known by its `token`, lacks. A pull list lacks an author, not a post."""

    user: Id
    place: Literal["feed", "pull list", "timeline"]
    token: bytes
    author: Id
    post: Id | None


class Comparison:
    """`compared` are the users whose feeds a read would rely on. The others' would be rebuilt first."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._cap = backend, backend.settings.feed_cap
        self._readers: dict[Id, list[Id]] = {}  # by pulled author
        self.compared: list[Id] = []
        self.holes: set[Hole] = set()

    async def run(self, users: Sequence[Id]) -> "Comparison":
        epoch = (await self._backend.postgres.state.read()).epoch
        for some in slices(users, _FETCHED_AT_ONCE):
            cached = zip(some, await self._backend.cache.lists.feeds(some), strict=True)
            trusted = [user for user, feed in cached if feed and is_trusted(feed.window, epoch)]
            await for_each(trusted, self._compare_feed, _FEEDS_AT_ONCE)
        for authors in slices(list(self._readers), _FETCHED_AT_ONCE):
            await self._compare_timelines(authors)
        return self

    async def _compare_feed(self, user: Id) -> None:
        backend = self._backend
        truth = await backend.postgres.queries.candidates.feed(user, self._cap)
        (feed,) = await backend.cache.lists.feeds([user])
        if feed is None or not is_trusted(feed.window, truth.epoch) or len(feed.pulled) > MAX_PULLED:
            return
        self.compared.append(user)
        listed = set(pulled_authors(feed.pulled, backend.postgres.queries.layout.user_ids))
        for author in listed:
            self._readers.setdefault(author, []).append(user)
        token = feed.window.token
        self.holes |= {Hole(user, "pull list", token, author, None) for author in set(truth.pulled) - listed}
        for post, author in await self._lacked(feed.window, truth.fill.entries):
            if author not in listed:  # an author who is pushed again is still merged from their timeline
                self.holes.add(Hole(user, "feed", token, author, post))

    async def _compare_timelines(self, authors: Sequence[Id]) -> None:
        truths = await self._backend.postgres.queries.candidates.timelines(authors, self._cap)
        windows = await self._backend.cache.lists.timelines(authors)
        for author, truth, window in zip(authors, truths, windows, strict=True):
            if window and is_trusted(window, truth.epoch):
                for post, _ in await self._lacked(window, truth.fill.entries):
                    self.holes |= {Hole(user, "timeline", window.token, author, post) for user in self._readers[author]}

    async def _lacked(self, window: CachedList, entries: list[bytes]) -> list[tuple[Id, Id]]:
        """Posts with their authors. One that is not due yet need not be stored."""
        layout = self._backend.postgres.queries.layout
        posts, nobody = layout.entries.post_ids(holes(window, entries)), layout.user_ids.lowest
        shown = (
            await self._backend.postgres.queries.audiences.shown([Range(post, nobody, nobody) for post in posts])
            if posts
            else []
        )
        return [(post, each.author) for post, each in zip(posts, shown, strict=True) if each]
