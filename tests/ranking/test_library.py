import subprocess
import sys
from pathlib import Path

from tests.support.processes import environment

DOCS = Path(__file__).parents[2] / "docs"


def python(*args, variables=None):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(
        command, env=environment(variables or {}), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_importing_the_reader_loads_nothing_of_kafka():
    loaded = {
        name.partition(".")[0] for name in python("-c", "import sys, pipeline.reader; print(*sys.modules)").split()
    }
    assert "asyncpg" in loaded
    assert not loaded & {"faust", "mode", "aiokafka", "kafka", "aiohttp", "agents", "schemas"}


async def test_the_example_runs_without_kafka_and_is_the_one_in_the_manual(shared):
    await shared.follow(200, 201)
    posts = await shared.post(201, 60)
    await shared.db.execute("UPDATE posts SET body = repeat('x', 99) WHERE id = $1", int(posts[40]))
    variables = {name: value for name, value in shared.variables.items() if "KAFKA" not in name}
    example = DOCS / "examples/read_feed.py"
    expected = [f"newest {post} user201" for post in posts[::-1]] + [f"best {posts[n]} user201" for n in (40, 59, 58)]
    assert python(example, 200, variables=variables).splitlines() == expected
    assert example.read_text() in (DOCS / "library.md").read_text()
