"""What an import, a mass update, a bad row or a heavy reader costs everybody else. `--scale` scales the loads."""

from benchmarks.isolation import bad_rows, bulk_writes, heavy_readers


async def run(bench):
    for part in (bulk_writes, bad_rows, heavy_readers):
        async for row in part.run(bench):
            yield row
