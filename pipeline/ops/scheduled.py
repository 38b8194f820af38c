"""Recording the posts that were scheduled before Fanline could see their inserts."""

from contextlib import closing

from pipeline.stores.backend import Backend
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.held_posts import HeldPosts

_SCAN_SECONDS = 3600  # few applications have an index on the date alone


async def record_scheduled_posts(backend: Backend) -> None:
    """Have each post that is dated in the future announced when its date comes."""
    settings = backend.settings
    with closing(
        await Database.open(settings.address("postgres_url"), size=1, timeout=_SCAN_SECONDS, prepare=False)
    ) as db:
        await HeldPosts(db, backend.postgres.queries.sql).record_scheduled(settings.namespace)
