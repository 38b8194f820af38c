"""The `classify` stage: push or pull for notable authors, decided before their post fans out."""

from collections.abc import MutableMapping, Sequence
from contextlib import suppress

import msgspec
import structlog

from pipeline import metrics
from pipeline.domain.batches import grouped
from pipeline.domain.hysteresis import AuthorStats, should_pull
from pipeline.domain.ids import Id
from pipeline.stages.routing import Routed, Routing
from schemas.errors import BadRecord, NewerFormat
from schemas.messages import AuthorCounted, Decoder
from schemas.topics import Topic

_decode = Decoder[AuthorCounted](AuthorCounted)


class Classify(Routing):
    """`table` is the Faust table, keyed like the stage's topic. It saves counting, and may be stale or lost.

    The mode in force is always the row in Postgres.
    """

    def set_up(self) -> None:
        super().set_up()
        self.table: MutableMapping[bytes, bytes] = {}

    async def handle(self, items: Sequence[Routed]) -> None:
        posts = grouped((author, post.at) for author, post in items)
        excused = await self._excused([author for author, times in posts.items() if len(times) == 1])
        standings = await self.backend.audiences.standings(
            [author for author in posts if author not in excused],
            followers=self.lines.pull_above + 1,
            writes=self.lines.pull_above_daily_writes,
            posts=self.lines.pull_above_daily_writes + 1,
            count_pulled=True,
        )
        for author, standing in standings.items():
            standings[author] = await self._settle(author, standing)
            self._record(author, AuthorCounted(**standings[author]._asdict(), at=max(posts[author])))
        pushed = {author: standing for author, standing in standings.items() if not standing.pulled}
        pulled = [post.to(Topic.CELEBRITY, post.author_id) for author, post in items if author not in pushed]
        await self.out.send(pulled + self.push([(post, pushed[author]) for author, post in items if author in pushed]))

    async def _excused(self, authors: list[Id]) -> set[Id]:
        """A pulled author is counted on every second post. A pushed one on every post, before it fans out."""
        counted = {author: last for author in authors if (last := self._last(author)) and last.pulled}
        due = {author: last for author, last in counted.items() if not last.excused}
        excused = await self.backend.ledger.pulled_among(list(due)) if due else set()
        for author in excused:
            self._record(author, msgspec.structs.replace(due[author], excused=True))
        return excused

    async def _settle(self, author: Id, standing: AuthorStats) -> AuthorStats:
        wanted = should_pull(standing, self.lines)
        if wanted == standing.pulled:
            return standing
        pulled = await self.backend.ledger.change_mode(author, pulled=wanted)
        if pulled == wanted:
            mode = "pulled" if pulled else "pushed"
            metrics.MODE_CHANGES.labels(mode).inc()
            structlog.get_logger().info("changed mode", author=str(author), to=mode, followers=standing.followers)
        return standing._replace(pulled=pulled)

    def _last(self, author: Id) -> AuthorCounted | None:
        with suppress(BadRecord, NewerFormat):
            return _decode(self.table.get(str(author).encode()))
        return None

    def _record(self, author: Id, counted: AuthorCounted) -> None:
        self.table[str(author).encode()] = msgspec.json.encode(counted)
