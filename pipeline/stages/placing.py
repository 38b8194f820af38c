"""Putting posts into windows: as entries, or for a post dated far ahead, as an earlier expiry."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.domain.cached_list import Fill
from pipeline.domain.entries import END
from pipeline.domain.ids import Id
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.audiences import Delivery
from pipeline.stores.redis.keys import Kind
from pipeline.stores.redis.writes import Addition


class Placement(NamedTuple):
    """A post that `is_new` but backdated is placed like an old one: it is mostly below the floor."""

    kind: Kind
    owners: Sequence[Id]
    post: Delivery
    is_new: bool = False


async def place(backend: Backend, jobs: Sequence[Placement]) -> list[list[Id]]:
    """Returns, for each job, the owners whose window holds the post now."""
    await backend.writes.merge(
        (kind, owners, Fill([], END, post.expires_ms)) for kind, owners, post, _ in jobs if post.expires_ms
    )
    return await backend.writes.push(
        [
            Addition(kind, () if post.expires_ms else owners, post.entry, is_new and post.is_of_today)
            for kind, owners, post, is_new in jobs
        ]
    )
