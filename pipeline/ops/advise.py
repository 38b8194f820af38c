"""`fanline advise`: the lines that suit this application's graph. It only reads Postgres, and needs no `init`."""

from contextlib import closing
from dataclasses import dataclass

from pipeline.config.settings import Settings
from pipeline.domain import tradeoff
from pipeline.domain.hysteresis import Thresholds
from pipeline.domain.tradeoff import Outcome
from pipeline.errors import Unavailable
from pipeline.ops.advise_graph import Effort, draw_graph
from pipeline.stores.postgres.database import Database
from pipeline.stores.postgres.follow_sample import percent_for
from pipeline.stores.postgres.graph_sample import GraphSample
from pipeline.stores.postgres.store import checked_fragments
from pipeline.stores.redis.trial import Trial, try_fan_out

_STATEMENT_SECONDS = 20
_MANY_PULLED = 100
_LIST_BYTES = 250  # a feed's key and list, apart from its entries
_KEY_BYTES = 150  # a key's name, expiry and bookkeeping
_BYTES_A_PULLED_AUTHOR = 12


@dataclass(frozen=True)
class Advice:
    """`readers` follow at least one author. `redis_bytes` is for all of them with full feeds, on one primary."""

    sampled_percent: float
    follows: int
    authors: int
    readers: int
    most_followers: int
    insert_rate: int
    insert_rate_measured: bool
    deadline_seconds: float
    bytes_per_feed: int
    redis_bytes: int
    recommended: Outcome | None
    current: Outcome
    curve: list[Outcome]
    problems: list[str]


async def advise(settings: Settings, *, deadline: float, insert_rate: int | None, effort: Effort) -> Advice:
    url = settings.address("postgres_url")
    with closing(await Database.open(url, size=1, timeout=_STATEMENT_SECONDS, prepare=False)) as db:
        sql = await checked_fragments(db, settings)
        percent = await percent_for(db, sql, effort.pages)
        graph = await draw_graph(GraphSample(db, sql, percent), sql, effort, whole=percent == 100)
    entries = sql.layout.entries
    try:
        rate, feed_bytes = _given(insert_rate, settings, entries.width) or await try_fan_out(settings, entries)
    except Unavailable as error:
        raise Unavailable(f"the insert rate could not be measured, so give it with --insert-rate. {error}") from error
    lines = Thresholds(settings.pull_above, settings.push_below, settings.pull_above_daily_writes)
    best, current = tradeoff.recommend(graph, rate, deadline), tradeoff.outcome(graph, lines, rate)
    readers = sum(reader.weight for reader in graph.readers)
    pull_list = _KEY_BYTES + _BYTES_A_PULLED_AUTHOR * (best or current).pulled_per_read
    return Advice(
        sampled_percent=percent,
        follows=round(sum(author.weight * author.followers for author in graph.authors)),
        authors=round(sum(author.weight for author in graph.authors)),
        readers=round(readers),
        most_followers=max(author.followers for author in graph.authors),
        insert_rate=round(rate),
        insert_rate_measured=insert_rate is None,
        deadline_seconds=deadline,
        bytes_per_feed=feed_bytes,
        redis_bytes=round(readers * (feed_bytes + pull_list)),
        recommended=best,
        current=current,
        curve=tradeoff.curve(graph, rate, reaching=best.pull_above if best else 0),
        problems=_problems(best),
    )


def _given(insert_rate: int | None, settings: Settings, width: int) -> Trial | None:
    """With a given rate Redis is not asked, and a feed's size comes from how Redis lays out a list."""
    return Trial(insert_rate, _LIST_BYTES + settings.feed_cap * (width + 2)) if insert_rate else None


def _problems(best: Outcome | None) -> list[str]:
    remedy = "Allow a longer --deadline, or add Redis shards and workers and give their total as --insert-rate."
    if best is None:
        return [f"No line keeps the deadline at this insert rate. {remedy}"]
    if best.pulled_per_read_p99 > _MANY_PULLED:
        return [f"The heaviest readers would merge {best.pulled_per_read_p99:,} pulled authors a page. {remedy}"]
    return []
