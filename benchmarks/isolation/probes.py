"""Ordinary users who post and read beside a load, and the metrics of Fanline's processes."""

import asyncio
import itertools
import statistics
import time
from contextlib import closing

import aiohttp
import orjson
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.client import Client
from benchmarks.world import ms, percentile

READS_PER_SECOND = 50
_POLL_SECONDS, _PAUSE_SECONDS, _GIVE_UP_SECONDS = 0.02, 0.25, 120


async def post_beside(load, site, server, author, followers):
    """Post until the task `load` ends, one post at a time. Returns each post's delay in seconds, by its id.

    A delay runs from before the insert until a page over HTTP has shown the post to each of `followers`.
    """
    delays = {}
    with closing(await Client.to(server.url)) as client:
        while not (delays and load.done()):
            started = time.perf_counter()
            (post,) = await site.post(author)
            async with asyncio.timeout(_GIVE_UP_SECONDS):
                for user in followers:
                    while post not in await _newest(client, user):
                        await asyncio.sleep(_POLL_SECONDS)
            delays[post] = time.perf_counter() - started
            await asyncio.sleep(_PAUSE_SECONDS)
    await load
    return delays


async def _newest(client, user):
    page = orjson.loads(await client.get(f"/v1/users/{user}/feed?fields=ids&limit=5"))
    return [item["id"] for item in page["items"]]


def describe_delays(delays):
    seconds = list(delays.values())
    return f"worst {ms(max(seconds))}, median {ms(statistics.median(seconds))}, of {len(seconds)} posts"


async def read_beside(load, server, paths, rate=READS_PER_SECOND):
    """Read `paths` in turn until the task `load` ends. Returns each read's status and seconds.

    Reads start on a fixed schedule, whether or not earlier ones have ended, and count from when they were due.
    """
    async with aiohttp.ClientSession(server.url, connector=aiohttp.TCPConnector(limit=0)) as http:

        async def read(path, due):
            async with http.get(path) as response:
                await response.read()
            return response.status, time.perf_counter() - due

        started, reads = time.perf_counter(), []
        for path in itertools.cycle(paths):
            due = started + len(reads) / rate
            await asyncio.sleep(max(0, due - time.perf_counter()))
            reads.append(asyncio.ensure_future(read(path, due)))
            if load.done():
                break
        answers = await asyncio.gather(*reads)
    await load
    return answers


def describe_reads(reads):
    seconds, failed = [each for _, each in reads], [status for status, _ in reads if status != 200]
    times = f"median {ms(statistics.median(seconds))}, p99 {ms(percentile(seconds, 0.99))}"
    return f"{times}, {len(failed)} of {len(reads)} failed {sorted(set(failed)) or ''}".rstrip()


async def metric(site, process, name, **labels):
    """The sum of a process's samples that have these labels."""
    async with site.http.get(f"{process.url}/metrics", raise_for_status=True) as response:
        families = text_string_to_metric_families(await response.text())
    samples = [sample for family in families for sample in family.samples if sample.name == f"fanline_{name}"]
    return int(sum(sample.value for sample in samples if labels.items() <= sample.labels.items()))
