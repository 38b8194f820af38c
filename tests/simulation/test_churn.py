"""Never wrong and never missing, under every kind of write."""

import pytest

from schemas.topics import Topic
from tests.simulation.application import KINDS
from tests.simulation.simulation import FAULTS, Simulation
from tests.support.starter_sites import open_site

PATHS = (
    "overtaken post",
    "refreshed post",
    "refresh bound rose",
    "became pulled",
    "became pushed",
    "eviction",
    "long transaction",
    "truncate",
    "undo",
)
SOURCES = ("page from cache", "page from rebuilt", "page from database")
TOPICS = (Topic.CHUNKS, Topic.BULK, Topic.CELEBRITY, Topic.BACKFILL, Topic.CLEANUP, Topic.DEAD_LETTERS)

pytestmark = [pytest.mark.timeout(600), pytest.mark.parametrize("identity", ["FULL", "DEFAULT"])]


async def churn(site, seed, *more):
    """Goes on until every kind of write and fault has really happened."""
    async with Simulation.open(site, seed) as simulation:
        while (unmet := [each for each in (*KINDS, *PATHS, *SOURCES, *more) if not simulation.tally[each]]) != []:
            assert simulation.rounds < 4 * len(FAULTS), f"never happened: {unmet}"
            await simulation.round()


async def test_two_workers_keep_feeds_exact(stack, tmp_path, identity):
    async with open_site(stack.env(), tmp_path, identity=identity, workers=2) as site:
        await churn(site, f"workers {identity}")
        records = {topic: await site.records(topic) for topic in TOPICS}
        assert all(records.values())
        assert {letter.value for letter in records[Topic.DEAD_LETTERS]} == {b"spoilt"}
        assert all(worker.alive for worker in site.workers)


async def test_stalled_reordered_and_repeated_stages_keep_feeds_exact(stack, tmp_path, identity):
    async with open_site(stack.env(), tmp_path, identity=identity, workers=0) as site:
        await churn(site, f"stepped {identity}", "stall", "replay", *(f"sent to {to}" for to in TOPICS))
