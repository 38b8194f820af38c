"""Announcing drafts and scheduled posts once they are published. It is part of the `posts` stage."""

import time
from collections.abc import Sequence

from pipeline.domain.ids import Id
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.producer import Sender
from pipeline.stores.postgres.held_posts import Claim, HeldPosts
from pipeline.stores.postgres.rereads import Post
from schemas.messages import PostChanged
from schemas.topics import Topic

_BATCH = 500


class Scheduler:
    def __init__(self, backend: Backend, out: Sender) -> None:
        self._backend, self._out = backend, out
        self.held = HeldPosts(backend.db, backend.sql)

    async def release_due(self) -> bool:
        """Look at some of the posts whose time has come. Returns whether there may be more."""
        claims = await self.held.claim(_BATCH)
        await self._release(claims)
        return len(claims) == _BATCH

    async def release_changed(self, posts: Sequence[Id]) -> set[Id]:
        """Look at those of these changed posts that are held. Returns the ones that it sent on as new."""
        return await self._release(await self.held.claim(len(posts), posts)) if await self.held.wake(posts) else set()

    async def _release(self, claims: Sequence[Claim]) -> set[Id]:
        """A post is forgotten only after the broker has its message, so a crash can repeat one but not lose it."""
        if not claims:
            return set()
        rows, now = await self._rows(claims), int(time.time() * 1000)
        authors = {post: str(row.author) for post, row in rows.items() if row.is_published}
        await self._out.send(
            [
                PostChanged(post_id=str(post), author_id=author, cause="new", at=now).to(Topic.CHANGES, author)
                for post, author in authors.items()
            ]
        )
        await self.held.finish(claims, {post: row.due_at for post, row in rows.items() if not row.is_published})
        return set(authors)

    async def _rows(self, claims: Sequence[Claim]) -> dict[Id, Post]:
        return await self._backend.rereads.posts([claim.post for claim in claims])
