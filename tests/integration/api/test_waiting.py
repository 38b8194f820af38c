"""`fanline serve` started before its database is ready."""

import pytest

from tests.support.waiting import eventually

TOKEN = "a-long-enough-token-for-a-test"


@pytest.mark.parametrize("processes", ["1", "2"])
async def test_a_reader_that_waits_is_alive_but_not_ready_and_then_serves_on_the_same_port(new_site, processes):
    site = await new_site(workers=0, api_token=TOKEN)
    await site.follow(1, 2)
    (post,) = await site.post(2)
    await site.db.execute(f"UPDATE {site.name}.state SET format = format - 1")
    server = site.spawn("serve", "--port", "0", "--processes", processes)
    url = (await server.until_logged("serving probes"))["url"]

    async def get(path, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
        async with site.http.get(url + path, headers=headers) as response:
            await response.read()
            return response

    paths = ("/healthz", "/readyz", "/metrics", "/v1/users/1/feed")
    assert [(await get(path)).status for path in paths] == [200, 503, 200, 503]
    assert [(await get(path, "wrong")).status for path in paths] == [200, 503, 401, 401]
    assert (await get(paths[-1])).headers["Retry-After"] == "1"

    await site.db.execute(f"UPDATE {site.name}.state SET format = format + 1")
    await eventually(lambda: len(server.logged("serving feeds")) == int(processes))
    assert [(await get(path)).status for path in paths] == [200] * 4
    assert [item["id"] for item in (await (await get(paths[-1])).json())["items"]] == [post]
    assert await server.stop() == 0
