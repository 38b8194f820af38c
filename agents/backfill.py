"""The agents that bring cached feeds up to date with follows, unfollows and authors' changes of mode."""

from agents.runtime import BatchStream, StageApp
from pipeline.stages.backfill import Backfill, Follows
from pipeline.topology import Table
from schemas.topics import Topic


def declare_follows(app: StageApp) -> None:
    row_changes = app.topic(Table.FOLLOWS, Table.MODES)
    handler = Follows(app.settings, app.postgres, app.cache, app.sender)
    app.after_rebalance(handler.forget_rows)

    @app.agent(row_changes)
    async def follows(stream: BatchStream) -> None:
        """Send a job to `backfill` for each follow, each unfollow, and each author who has become pulled.

        It also reports large authors' gains and losses of followers to the classifier, on `notable`.
        """
        async for rows in stream.batches(handler.decode):
            await handler.handle(rows)


def declare_backfill(app: StageApp) -> None:
    backfill_jobs = app.topic(Topic.BACKFILL)
    handler = Backfill(app.settings, app.postgres, app.cache, app.sender)

    @app.agent(backfill_jobs)
    async def backfill(stream: BatchStream) -> None:
        """Copy an author's newest posts into a new follower's feed, or remove them after an unfollow.

        A pulled author's posts are not copied. The author goes on the follower's pull list instead.
        """
        async for jobs in stream.batches(handler.decode):
            await handler.handle(jobs)
