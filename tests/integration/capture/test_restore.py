"""Dumps that are restored in place."""

import pytest

from pipeline.reader import FeedReader, Settings
from tests.integration.capture.checks import assert_recovered, problems, until_gap
from tests.integration.capture.servers import run
from tests.support.site import starter_site


@pytest.fixture(scope="module")
async def site(stack, tmp_path_factory):
    async with starter_site(stack, tmp_path_factory.mktemp("site")) as site:
        await site.follow(1, 2)
        await assert_recovered(site)
        yield site


async def init(site):
    """A worker that finds Fanline's tables missing may exit, for its supervisor to start it again."""
    await site.init()
    if not site.workers[-1].alive:
        await site.start_worker()


@pytest.mark.parametrize("part", ["everything", "own schema"])
async def test_a_dump_restored_in_place_needs_only_init(site, tmp_path, part):
    only = ["--schema", site.name] if part == "own schema" else []
    await run("pg_dump", "-Fc", "-f", tmp_path / "dump", *only, site.url)
    await site.post(2, 3)
    await site.postgres.state.raise_epoch("a test")
    await site.wait()
    await site.assert_exact(1)
    await run("pg_restore", "--clean", "--if-exists", "-1", "-d", site.url, tmp_path / "dump")
    await site.db.expire_connections()
    await site.post(2, 5)
    await until_gap(site)
    assert ("restored from a dump" if part == "everything" else "the publication lacks") in await problems(site)
    await init(site)
    await assert_recovered(site)


async def test_a_reader_on_a_copy_leaves_no_hole_in_the_real_cache(site, new_site, tmp_path):
    copy = await new_site(init=False)
    await site.follow(7, 2)
    await run("pg_dump", "-Fc", "-f", tmp_path / "dump", site.url)
    await run("pg_restore", "-d", copy.url, tmp_path / "dump")
    await site.post(2)
    await site.wait()
    async with FeedReader(Settings(**site.values | {"postgres_url": copy.url})) as stray:
        assert (await stray.read(7)).source == "stale"
    await site.assert_exact(7)


async def test_a_dropped_schema_needs_only_init(site):
    await site.db.execute(f"DROP SCHEMA {site.name} CASCADE")
    await site.post(2)
    assert "fanline init" in await problems(site)
    await init(site)
    await assert_recovered(site)
