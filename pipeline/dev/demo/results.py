"""The demo's progress and measurements. The scenarios record them, and the screen draws them."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Line = Literal["step", "note"]


@dataclass
class Step:
    title: str
    total: float | None
    done: float = 0
    started: float = field(default_factory=time.monotonic)


class LaneLoad(NamedTuple):
    stage: str
    backlog: int
    age: float


class Band(NamedTuple):
    """The rising account's place in the hysteresis band: its follower count and its mode."""

    followers: int
    pulled: bool


@dataclass
class Results:
    """What has been measured so far. `say` is called with each line of progress."""

    say: Callable[[Line, str], None]
    current: Step | None = None
    delays: dict[str, list[float]] = field(default_factory=dict)  # of ordinary posts in seconds, by what else went on
    lanes: list[LaneLoad] = field(default_factory=list)
    band: Band | None = None
    figures: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def step(self, title: str, total: float | None = None) -> Iterator[Step]:
        self.say("step", title)
        self.current = Step(title, total)
        try:
            yield self.current
        finally:
            self.current = None

    def note(self, text: str) -> None:
        self.say("note", text)


def percentile(values: list[float], share: float) -> float:
    """Return a percentile by nearest rank, so that it is always a value that was measured."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def describe_delays(delays: list[float]) -> str:
    median, p95, slowest = (duration(percentile(delays, share)) for share in (0.5, 0.95, 1))
    return f"median {median}, p95 {p95}, slowest {slowest} ({len(delays)} posts)"
