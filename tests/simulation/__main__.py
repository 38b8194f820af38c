"""A long run: `python -m tests.simulation --stack DIR --seconds 600`, on a stack that is up."""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from pipeline import logs
from pipeline.dev.stack import Stack
from tests.simulation.simulation import Simulation
from tests.support.starter_sites import open_site


async def simulate(options, folder):
    services, deadline = Stack(options.stack).env(), time.monotonic() + options.seconds
    shape = {"identity": options.identity, "workers": options.workers, "feed_cap": options.cap}
    async with open_site(services, folder, **shape) as site, Simulation.open(site, options.seed) as simulation:
        try:
            while time.monotonic() < deadline:
                await simulation.round()
        finally:
            lines = [f"{count:>9,}  {what}" for what, count in sorted(simulation.tally.items())]
            print(f"{simulation.rounds:>9,}  rounds passed", *lines, sep="\n")  # noqa: T201


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", type=Path, required=True, help="the folder given to `fanline stack up`")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--identity", choices=["FULL", "DEFAULT"], default="FULL")
    parser.add_argument("--workers", type=int, default=2, help="with 0, stages are stepped and stalled in process")
    parser.add_argument("--cap", type=int, default=16)
    logs.configure("error")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(simulate(parser.parse_args(), Path(folder)))
