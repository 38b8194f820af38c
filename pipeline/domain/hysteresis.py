"""Push or pull, with hysteresis on followers and on followers x posts a day."""

from typing import NamedTuple


class Thresholds(NamedTuple):
    pull_above: int
    push_below: int
    pull_above_daily_writes: int


class AuthorStats(NamedTuple):
    """An author's mode in force, and counts that stop once they settle the question."""

    pulled: bool
    pinned: bool
    followers: int
    posts_a_day: int


def should_pull(standing: AuthorStats, lines: Thresholds) -> bool:
    if standing.pinned:
        return standing.pulled
    writes = standing.followers * standing.posts_a_day
    if standing.followers > lines.pull_above or writes > lines.pull_above_daily_writes:
        return True
    clear_of_the_band = (
        standing.followers < lines.push_below
        and writes * lines.pull_above < lines.pull_above_daily_writes * lines.push_below
    )
    return standing.pulled and not clear_of_the_band
