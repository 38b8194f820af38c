import json
import time

import pytest

from pipeline.capture.connect import Connect
from tests.integration.ops.oncall.helpers import printed, refusing_address, report, scrape
from tests.integration.ops.setup.footprint import until_unread
from tests.support.waiting import eventually


async def test_a_healthy_pipeline_once_and_watched(site, cast):
    status = await report(site, "status")
    assert {(lane["backlog"], lane["oldest_age_seconds"], lane["workers"]) for lane in status["lanes"]} == {(0, 0, 1)}
    assert status["pulled_authors"] == await site.db.fetchval(f"SELECT count(*) FROM {site.name}.modes WHERE pulled")
    assert (status["connector"], status["dead_letters"], status["slot"]["active"]) == ("RUNNING", 0, True)
    watching = site.spawn("status", "--watch")
    await eventually(lambda: watching.log.count("Healthy.") >= 2)
    assert await watching.stop() == 0


async def test_a_dead_connector_and_a_backlog_show_without_any_worker(new_site):
    site = await new_site(workers=0)
    await Connect(site.settings).stop_and_delete_offsets()
    await until_unread(site)
    stopped = await report(site, "status", code=1)
    assert {lane["backlog"] for lane in stopped["lanes"]} == {0}
    assert "The connector is STOPPED" in stopped["problems"][0]
    before = time.time()
    await site.produce("chunks", (b"a", b"first"))
    after = time.time()
    await site.produce("chunks", (b"b", b"second"), (b"c", b"third"))
    asked = time.time()
    blind = await report(site, "status", code=1, FANLINE_CONNECT_URL="")
    (lane,) = [lane for lane in blind["lanes"] if lane["backlog"]]
    assert (lane["stage"], lane["backlog"], lane["workers"]) == ("deliver", 3, 0)
    assert asked - after <= lane["oldest_age_seconds"] <= time.time() - before
    assert "not reading the replication slot" in blind["problems"][0]
    assert "No worker runs any stage. Run `fanline worker`." in blind["problems"]


@pytest.mark.parametrize("down", [("postgres", "connect"), ("redis", "kafka")])
async def test_it_names_what_is_down_and_measures_the_rest(site, down):
    with refusing_address() as address:
        addresses = {
            "postgres": ("FANLINE_POSTGRES_URL", f"postgresql://me:hunter2@{address}/app"),
            "redis": ("FANLINE_REDIS_URL", f"redis://:hunter2@{address}"),
            "kafka": ("FANLINE_KAFKA_BROKERS", address),
            "connect": ("FANLINE_CONNECT_URL", f"http://me:hunter2@{address}"),
        }
        variables = dict(addresses[name] for name in down)
        status = await report(site, "status", code=1, **variables)
        assert f"{down[0]} DOWN" in await printed(site, "status", code=1, **variables)
        exporter = site.spawn("status", "--export", "0", **variables)
        url = await exporter.probes_url()

        async def measured():
            return "fanline_service_up" in (found := await scrape(site, url)) and found

        gauges = await eventually(measured)
        assert await exporter.stop() == 0
    assert {service["name"] for service in status["services"] if not service["up"]} == set(down)
    assert {sample.labels["service"] for sample in gauges["fanline_service_up"] if not sample.value} == set(down)
    assert (status["lanes"][0]["backlog"] is None, status["slot"] is None) == ("kafka" in down, "postgres" in down)
    assert ("fanline_lane_backlog_records" in gauges) == ("kafka" not in down)
    assert ("fanline_slot_usable" in gauges) == ("postgres" not in down)
    assert "hunter2" not in json.dumps(status) + exporter.log


async def test_the_exporter_does_not_move_off_a_busy_port(site):
    port = site.workers[0].url.rpartition(":")[2]
    assert port in (await report(site, "status", "--export", port, code=1))["error"]
