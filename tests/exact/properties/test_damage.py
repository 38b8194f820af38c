"""A window that somebody has edited in Redis."""

import pytest

from pipeline.rules.entries import END
from pipeline.rules.window import Fill
from pipeline.stores.redis.writes import Addition
from tests.exact.properties.test_windows import KIND, OWNER, Model, client  # noqa: F401


@pytest.mark.parametrize("width", [8, 16, 24])
async def test_a_list_that_lost_its_marker_stops_no_worker_and_is_not_served(client, width):  # noqa: F811
    model = Model(client, 16, 0)
    entries = [number.to_bytes(8).ljust(width) for number in range(60, 0, -1)]
    await client.redis.rpush(model.key, *entries[:16])
    for pushed, copied in zip(entries[16::2], entries[17::2], strict=True):
        assert await model.writes.push([Addition(KIND, [OWNER], pushed, is_new=True)]) == [[OWNER]]
        await model.writes.merge([(KIND, [OWNER], Fill([copied], END, None))])
    assert await model.windows.timelines([OWNER]) == [None]
    assert await model.windows.begin(KIND, {OWNER: None})
