"""The catalogue of lanes. A lane is a stage with its topics and its own consumer group."""

from collections.abc import Collection
from typing import Any, NamedTuple

from pipeline.config.settings import Settings
from pipeline.stages.backfill import Backfill
from pipeline.stages.celebrity import Celebrity
from pipeline.stages.classify import Classify
from pipeline.stages.cleanup import Cleanup
from pipeline.stages.deliver import Bulk, Deliver
from pipeline.stages.follows import Follows
from pipeline.stages.imports import Imports
from pipeline.stages.posts import Posts
from pipeline.stages.route import Route
from pipeline.stages.stage import Stage
from pipeline.stores.kafka.names import TopicNames
from schemas.topics import Topic

_PACES = {"posts": 30, "follows": 25, "imports": 4}


class Lane(NamedTuple):
    """`most` bounds a batch, so that one takes well under the time that a rebalance waits for it.

    `pace` bounds small batches a second, on the lanes whose batches set the size of those downstream.
    """

    name: str
    stage: type[Stage[Any]]
    topics: tuple[str, ...]
    group: str
    most: int
    pace: float | None

    @property
    def is_urgent(self) -> bool:
        return self.name in ("posts", "route", "deliver")

    def is_among(self, stages: Collection[str]) -> bool:
        """Say whether these names include the lane. Running or pausing `bulk` does the same to `imports`."""
        return self.name in stages or (self.name == "imports" and "bulk" in stages)


def age_limit(lane: str) -> int:
    """Return the age in seconds at which the lane's oldest record is a problem. Some lanes absorb bursts by design."""
    if lane == "imports":
        return 3600
    return 300 if lane in ("bulk", "follows", "backfill", "cleanup") else 30


def lanes(settings: Settings) -> dict[str, Lane]:
    """Upstream first."""
    names = TopicNames(settings)
    catalogue: list[tuple[str, type[Stage[Any]], tuple[str, ...], int]] = [
        ("posts", Posts, (names.posts,), 500),
        ("route", Route, (names.own(Topic.CHANGES),), 500),
        ("classify", Classify, (names.own(Topic.NOTABLE),), 100),
        ("deliver", Deliver, (names.own(Topic.CHUNKS),), 400),
        ("bulk", Bulk, (names.own(Topic.BULK),), 50),
        ("imports", Imports, (names.own(Topic.IMPORTS),), 1000),
        ("celebrity", Celebrity, (names.own(Topic.CELEBRITY),), 500),
        ("follows", Follows, (names.follows, names.modes), 250),
        ("backfill", Backfill, (names.own(Topic.BACKFILL),), 250),
        ("cleanup", Cleanup, (names.own(Topic.CLEANUP),), 100),
    ]
    return {
        name: Lane(name, stage, topics, f"{settings.namespace}.{name}", most, _PACES.get(name))
        for name, stage, topics, most in catalogue
    }
