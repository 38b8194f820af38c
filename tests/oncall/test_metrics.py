import re
from pathlib import Path

from pipeline import metrics
from pipeline.ops import dlq
from pipeline.stores.redis.keys import Kind
from tests.oncall.helpers import scrape
from tests.support.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"
ROW = re.compile(r"^\| `(fanline_\w+)(?:\{(.*)\})?` \| (\w+) \| (\w+) \| (.*) \|$", re.MULTILINE)

# These need a fault or a stream's client, and so stay at zero under plain traffic.
QUIET = {"outage_retries", "reads_refused", "streams", "streams_dropped"}


def documented(*sources):
    rows = ROW.findall(MANUAL.read_text())
    return {name.removesuffix("_total"): labels for name, labels, _, source, _ in rows if source in sources}


def test_the_manual_lists_the_catalogue():
    catalogue = {
        (family.name + "_total" * (family.type == "counter"), family.type, family.documentation)
        for family in metrics.REGISTRY.collect()
    }
    assert {(name, kind, meaning) for name, _, kind, _, meaning in ROW.findall(MANUAL.read_text())} == catalogue


async def test_workers_and_readers_export_their_metrics_after_traffic(site, cast):
    server = await site.start_server()
    await site.post(cast.author, 40)
    await site.post(cast.star)
    await site.produce("cleanup", (None, b"junk"))
    await site.wait()
    await dlq.settle(site.backend, (), dlq.Settling("discarded", executed=True), lambda done, total: None)
    await site.backend.writes.drop(Kind.FEED, [cast.reader])
    async with site.http.get(f"{server.url}/v1/users/{cast.reader}/feed?limit=100") as response:
        assert response.ok

    async def measured():
        return documented("pipeline").keys() <= (found := await scrape(site, site.workers[0].url)).keys() and found

    worker, reader = await eventually(measured), await scrape(site, server.url)
    await server.stop()
    assert not documented("pipeline").keys() & reader.keys()
    for source, exported in (("worker", worker), ("reader", reader)):
        counting = {name for name, samples in exported.items() if any(sample.value for sample in samples)}
        assert {name.removeprefix("fanline_") for name in documented(source).keys() - counting} <= QUIET
    for name, labels in documented("worker", "reader", "pipeline").items():
        for sample in [*worker.get(name, ()), *reader.get(name, ())]:
            assert ",".join(sample.labels.keys() - {"le"}) == labels, name
