import asyncio
import subprocess
import sys
from pathlib import Path

from tests.support.processes import environment


async def test_a_feed_that_differs_from_the_query_makes_the_demo_exit_1(empty_site):
    result = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, Path(__file__).with_name("tampered.py"), "demo", "--keep"],
        env=environment(empty_site.variables),
        cwd=empty_site.folder,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 1, result.stdout + result.stderr
    lost, next_one = (await empty_site.expected(1001))[:2]
    assert "1 of 6 feeds differ from the SQL query" in result.stderr
    assert f"user 1001, item 1: the feed has {next_one} and the query has {lost}" in result.stderr
    assert "feeds match" not in result.stdout
    assert "Still running" not in result.stdout
