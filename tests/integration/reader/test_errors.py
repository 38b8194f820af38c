"""A mistake, the caller's or Fanline's own, does not pass for an outage."""

import asyncio

import pytest

from pipeline.errors import UsageError
from pipeline.reader import FeedReader
from tests.integration.api.live import serving
from tests.support.starter_sites import open_site


@pytest.fixture(scope="module")
async def site(stack, tmp_path_factory):
    async with open_site(stack.env(), tmp_path_factory.mktemp("errors"), workers=0) as site:
        await site.follow(1, 2)
        await site.post(2)
        yield site


@pytest.mark.parametrize("method", ["read", "candidates"])
async def test_a_call_from_another_event_loop_names_the_cause(site, method):
    with pytest.raises(UsageError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, getattr(site.reader, method)(1))
    await site.assert_exact(1)


async def test_a_reader_that_is_not_open_says_so(site):
    with pytest.raises(UsageError, match="not open"):
        await FeedReader(site.settings).read(1)


@pytest.mark.parametrize(("statement", "status"), [("SELEC 1", 500), ("DO $$ BEGIN RAISE admin_shutdown; END $$", 503)])
async def test_only_an_outage_is_a_503(site, ids, monkeypatch, statement, status):
    for method in ("feed", "page"):
        monkeypatch.setattr(site.postgres.queries.candidates, method, lambda *_: site.postgres.db.rows(statement))
    async with serving(site.reader) as url, site.http.get(f"{url}/v1/users/{ids[0]}/feed") as response:
        assert (response.status, "Retry-After" in response.headers) == (status, status == 503)
