"""Commit to feed on Redis Cluster, where a script call can hold only keys of one slot."""

from benchmarks.cpu import CpuMeter
from benchmarks.fanout import READERS, graph
from benchmarks.world import Row, check_exact, post_each, until_delivered, warm
from tests.support.stacks import running_stack


async def run(bench):
    readers, (authors, load) = range(1, READERS + 1), graph()
    with running_stack(bench.folder / "cluster", only=("redis",), redis_cluster=True) as cluster:
        async with bench.site(load, redis_url=cluster.env()["FANLINE_REDIS_URL"], redis_cluster=True) as site:
            worker = await site.start_worker()
            await warm(site, readers)
            for audience, some in authors.items():
                meter = CpuMeter({"worker": worker.pid})
                rate = len(some) * audience / await until_delivered(site, post_each(site, some))
                yield Row(f"On Redis Cluster, inserts/s, audiences of {audience:,}", f"{rate:,.0f}", meter.shares())
            await check_exact(site, readers)
