"""Drawing the follow graph that `fanline advise` reasons about."""

from typing import NamedTuple

from pipeline.domain.tradeoff import Author, Graph, Reader
from pipeline.errors import FanlineError
from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.graph_sample import Drawn, GraphSample, Posting

DAYS = 7

_FIRST_COUNT = 2000
_LONGEST_COUNT = 1_000_000
_COUNTED_IN_ALL = 20_000_000
_SHORTEST_PERIOD = 1 / 24  # days; a burst of posts is not taken for a rate that lasts all day


class Effort(NamedTuple):
    """Pages of the follows table to read, and accounts to look at."""

    pages: int = 5000
    authors: int = 3000
    readers: int = 1000


async def draw_graph(sample: GraphSample, sql: Fragments, effort: Effort, *, whole: bool) -> Graph:
    drawn = await sample.draw(sql.followee, effort.authors)
    ids = [each.id for each in drawn]
    followers = [round(each.seen) for each in drawn] if whole else await _count_followers(sample, drawn)
    rates = _posts_a_day(await sample.posting(ids, DAYS))
    authors = [
        Author(count, rate, each.stands_for / max(count, 1))
        for each, count, rate in zip(drawn, followers, rates, strict=True)
    ]
    places = {author: place for place, author in enumerate(ids)}
    drawn = await sample.draw(sql.follower, effort.readers)
    readers = [
        Reader([places[author] for author in known], each.stands_for / (each.seen if whole else max(count, 1)))
        for each, (count, known) in zip(drawn, await sample.followed([each.id for each in drawn], ids), strict=True)
    ]
    if not authors or not readers:
        raise FanlineError(
            f"{sql.layout.follows.sql} has no follows to learn from. Keep the default lines until it has."
        )
    return Graph(authors, readers)


async def _count_followers(sample: GraphSample, drawn: list[Drawn]) -> list[int]:
    """Exact while the allowance lasts, the largest first, and otherwise scaled up from the pages read."""
    counts, allowance = await sample.followers([each.id for each in drawn], _FIRST_COUNT), _COUNTED_IN_ALL
    large = [place for place, count in enumerate(counts) if count == _FIRST_COUNT]
    for place in sorted(large, key=lambda place: -drawn[place].seen):
        most = _FIRST_COUNT
        if allowance > 0 and drawn[place].seen < _LONGEST_COUNT:
            most = _LONGEST_COUNT
            (counts[place],) = await sample.followers([drawn[place].id], most)
            allowance -= counts[place]
        if counts[place] == most:
            counts[place] = max(most, round(drawn[place].seen))
    return counts


def _posts_a_day(postings: list[Posting]) -> list[float]:
    """Over the last week, or over the application's life if that is shorter, but at least a day."""
    period = max([1, *(each.days for each in postings)])
    return [each.posts / (max(each.days, _SHORTEST_PERIOD) if each.cut_short else period) for each in postings]
