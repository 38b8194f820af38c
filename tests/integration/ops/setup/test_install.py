import json
from importlib.resources import files
from urllib.parse import urlsplit

from pipeline.capture.connect import Connect
from pipeline.ops import install
from pipeline.ops.uninstall import uninstall
from pipeline.reader import FeedReader
from tests.integration.ops.setup.churn import shape_of
from tests.integration.ops.setup.footprint import connect, footprint, retire_workers
from tests.support.site import Site
from tests.support.waiting import eventually

STARTER = (files("pipeline.stores.postgres") / "starter.sql").read_text()
WITHOUT_FULL = "\n".join(line for line in STARTER.splitlines() if "REPLICA IDENTITY" not in line)
EVERYTHING = {"slot", "publication", "schema", "topics", "groups", "keys", "connector"}


def password_of(site):
    return urlsplit(site.url).password


async def test_a_whole_life_on_tables_that_already_hold_data(new_site):
    site = await new_site(schema=WITHOUT_FULL, init=False)
    await site.follow(1, 2)
    old = await site.post(2, 3)
    shape, rows = await shape_of(site), await site.db.fetch("SELECT xmin, * FROM posts")

    planned = await site.fanline("init", "--starter-schema", "--dry-run")
    assert planned.code == 0, planned
    for part in ("CREATE PUBLICATION", "pg_create_logical_replication_slot", f"{site.name}.changes", "pgoutput"):
        assert part in planned.out
    assert password_of(site) not in planned.out + planned.err
    assert await footprint(site) == set()

    await site.init(starter_schema=True)
    assert await site.walk(1) == old[::-1]
    assert (await shape_of(site), await site.db.fetch("SELECT xmin, * FROM posts")) == (shape, rows)

    epoch = await site.epoch()
    again = await site.fanline("init", "--starter-schema")
    assert again.code == 0, again
    assert await site.epoch() == epoch
    await site.start_worker()
    (new,) = await site.post(2)
    await site.wait()
    assert await site.stored(1) == [new, *old[::-1]]
    await retire_workers(site)

    listed = await site.fanline("uninstall", "--json")
    assert f"replication slot {site.name}" in listed.json["parts"]
    unset = await site.fanline("uninstall", "--execute", "--json", FANLINE_REDIS_URL="")
    assert (listed.json["ok"], unset.json["ok"], unset.code) == (True, False, 2)
    assert await footprint(site) == EVERYTHING
    config = await Connect(site.settings).config()
    assert (await site.fanline("uninstall", "--execute")).code == 0
    assert await footprint(site) == set()
    assert await uninstall(site.settings, execute=True) == []
    assert await shape_of(site) == shape

    await connect(site, "POST", "", {"name": site.name, "config": config, "initial_state": "STOPPED"})
    assert await connect(site, "GET", f"/{site.name}/offsets") == {"offsets": []}
    await connect(site, "DELETE", f"/{site.name}")

    await site.init()
    await site.post(2)
    await eventually(lambda: site.records("cdc.public.posts"))
    await site.assert_exact(1)


async def test_without_connect_it_prints_a_connector_that_works(new_site):
    site = await new_site(init=False, connect_url=None)
    planned = await install.plan(site.settings, starter_schema=True)
    assert await site.db.fetchval("SELECT to_regclass('posts')") is None
    result = await site.fanline("init", "--starter-schema")
    assert result.code == 0, result
    assert password_of(site) not in result.out + result.err
    assert json.loads(result.out) == planned.connector

    await site.follow(1, 2)  # the slot keeps it until there is a connector
    site.values["connect_url"] = site.services["FANLINE_CONNECT_URL"]
    document = result.json
    document["config"]["database.password"] = password_of(site)
    await connect(site, "POST", "", document)
    assert len(await eventually(lambda: site.records("cdc.public.follows"), every=0.2)) == 1


async def test_two_namespaces_on_one_database_never_meet(new_site, tmp_path):
    """The second tries out a rule, has a name that begins like the first's, and is then removed."""
    site = await new_site(workers=0)
    trial = Site(site.services, tmp_path, config="[mapping]\nown_posts = true").settings.model_copy(
        update={"namespace": f"{site.name}_trial", "postgres_url": site.settings.postgres_url}
    )
    await site.follow(1, 2)
    theirs, own = await site.post(2), await site.post(1)
    assert await site.walk(1) == theirs
    epoch, before = await site.epoch(), await footprint(site)
    try:
        await install.install(trial, install.Options(), lambda step: None)
        async with FeedReader(trial) as reader:
            assert [item["id"] for item in (await reader.read(1)).items] == own + theirs
        assert (await site.reader.read(1)).source == "cache"
        assert (await site.epoch(), await footprint(site)) == (epoch, before)

        await uninstall(site.settings, execute=True)
        assert await footprint(site) == set()
        assert await footprint(site, trial.namespace) == EVERYTHING - {"groups"}
    finally:
        await uninstall(trial, execute=True)
