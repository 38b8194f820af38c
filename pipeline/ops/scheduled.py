"""Recording the posts that were scheduled before Fanline could see their inserts."""

from pipeline.stores.backend import Backend


async def record_scheduled_posts(backend: Backend) -> None:
    """Have each post that is dated in the future announced when its date comes."""
