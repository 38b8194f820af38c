"""Putting posts into windows: as entries, or for a post dated far ahead, as an earlier expiry."""

from collections.abc import Sequence

from pipeline.rules.entries import END
from pipeline.rules.ids import Id
from pipeline.rules.window import Fill
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.audiences import Delivery
from pipeline.stores.redis.keys import Kind


async def place(backend: Backend, jobs: Sequence[tuple[Kind, Sequence[Id], Delivery]]) -> list[list[Id]]:
    """Returns, for each job, the owners whose window holds the post now."""
    later = [(kind, owners, Fill([], END, post.expires_ms)) for kind, owners, post in jobs if post.expires_ms]
    if later:
        await backend.writes.merge(later)
    return await backend.writes.push(
        [(kind, () if post.expires_ms else owners, post.entry) for kind, owners, post in jobs]
    )
