"""What every recovery must show. Reader 1 follows author 2."""

from contextlib import aclosing, suppress

from pipeline.errors import Unavailable
from pipeline.ops.status import StatusMonitor
from tests.support.waiting import eventually


async def problems(site):
    async with aclosing(StatusMonitor(site.settings)) as monitor:
        return " ".join((await monitor.measure()).problems)


async def until_gap(site):
    """Wait for a running worker to open a gap by itself."""

    async def has_gap():
        with suppress(Unavailable):
            return await site.capture.has_gap()

    await eventually(has_gap)


async def assert_recovered(site):
    """The feed is exact, and a new post reaches it through Kafka."""
    await site.wait(90)
    await site.assert_exact(1)
    (new,) = await site.post(2)
    await site.wait()
    assert new in await site.stored(1)
    await site.assert_exact(1)
    assert (await site.capture.health())[1:] == (None, None)
