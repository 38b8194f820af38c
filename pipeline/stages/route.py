"""The `route` stage: an ordinary author's post goes straight to fan-out, and any other to `classify`.

It never counts more than a chunk of followers, so no account's size can hold up an ordinary post.
Old posts and doubtful edits go to `imports`.
"""

from collections.abc import Sequence

from pipeline.domain.hysteresis import AuthorStats, should_pull
from pipeline.stages.routing import Routed, Routing
from schemas.topics import Topic

_NOT_URGENT = ("old", "unsure")
_MAX_POSTS = 10_000  # in a day; counting further is left to `classify`


class Route(Routing):
    async def handle(self, items: Sequence[Routed]) -> None:
        imports = [post.to(Topic.IMPORTS, post.author_id) for _, post in items if post.cause in _NOT_URGENT]
        items = [item for item in items if item.message.cause not in _NOT_URGENT]
        standings = await self.backend.audiences.standings(
            list({item.author for item in items}),
            followers=self.settings.chunk_size + 1,
            writes=self.lines.pull_above_daily_writes,
            posts=_MAX_POSTS,
            count_pulled=False,
        )
        notable = {author for author, standing in standings.items() if self._is_notable(standing)}
        ordinary = [(post, standings[author]) for author, post in items if author not in notable]
        others = [post.to(Topic.NOTABLE, post.author_id) for author, post in items if author in notable]
        await self.out.send(self.push(ordinary) + others + imports)

    def _is_notable(self, standing: AuthorStats) -> bool:
        uncounted = standing.followers > self.settings.chunk_size or standing.posts_a_day >= _MAX_POSTS
        return standing.pulled or uncounted or should_pull(standing, self.lines)
