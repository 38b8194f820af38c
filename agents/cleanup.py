"""The agent for posts that were deleted, hidden or moved."""

from agents.runtime import BatchStream, StageApp
from pipeline.stages.cleanup import Cleanup
from schemas.topics import Topic


def declare_cleanup(app: StageApp) -> None:
    removed_posts = app.topic(Topic.CLEANUP)
    handler = Cleanup(app.settings, app.postgres, app.cache, app.sender)

    @app.agent(removed_posts)
    async def cleanup(stream: BatchStream) -> None:
        """Announce a post's removal on `feed-updates`, and take its entries out of feeds and timelines."""
        async for posts in stream.batches(handler.decode):
            await handler.handle(posts)
