"""The local stack, driven through its command line."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import asyncpg
import psutil
import pytest
import redis

from pipeline.dev.stack import Stack
from pipeline.dev.stack.processes import is_alive, wait_until

FANLINE = Path(sys.executable).with_name("fanline")
SERVICES = ("postgres", "redis", "kafka", "connect")


@pytest.fixture
def local(tmp_path: Path) -> Iterator[Stack]:
    """Its folder has an awkward name, and a parent that only this user may enter."""
    tmp_path.chmod(0o700)
    stack = Stack(tmp_path / "my stäck")
    yield stack
    stack.down()


def command(stack: Stack, *arguments: str) -> list[str]:
    return [str(FANLINE), "stack", *arguments, "--dir", str(stack.directory)]


def run(stack: Stack, *arguments: str, status: int = 0, **env: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command(stack, *arguments), capture_output=True, text=True, env=os.environ | env)
    assert result.returncode == status, result.stderr
    return result


def exports(stack: Stack) -> dict[str, str]:
    return dict(shlex.split(line)[1].split("=", 1) for line in run(stack, "env").stdout.splitlines())


def family(*pids: int) -> list[psutil.Process]:
    parents = [psutil.Process(pid) for pid in pids]
    return parents + [child for parent in parents for child in parent.children(recursive=True)]


async def query(url: str, sql: str) -> object:
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


@pytest.mark.timeout(600)
async def test_services_keep_their_ports_and_data_through_kills_and_restarts(local: Stack) -> None:
    run(local, "up")
    env, first = exports(local), local.pids()
    postgres, cache = env["FANLINE_POSTGRES_URL"], redis.Redis.from_url(env["FANLINE_REDIS_URL"])
    await query(postgres, "CREATE TABLE kept AS SELECT current_setting('wal_level') AS level")
    cache.set("saved", 1)
    cache.save()
    cache.set("unsaved", 1)

    run(local, "up")
    assert local.pids() == first

    killed = family(*first.values())
    for service in SERVICES:
        run(local, "kill", service)
    assert not any(map(is_alive, killed))
    for service in SERVICES:
        run(local, "start", service)
    assert cache.keys() == [b"saved"]
    plugins = f"{env['FANLINE_CONNECT_URL']}/connector-plugins"
    async with aiohttp.ClientSession() as http, http.get(plugins) as response:
        assert "io.debezium.connector.postgresql.PostgresConnector" in await response.text()

    cache.set("before-down", 1)
    stopped = family(*local.pids().values())
    run(local, "down")
    assert not any(map(is_alive, stopped))

    run(local, "up")
    assert exports(local) == env
    assert cache.exists("before-down")
    assert await query(postgres, "SELECT level FROM kept") == "logical"
    with pytest.raises(asyncpg.InvalidPasswordError):
        await query(postgres.replace("@", "wrong@"), "SELECT 1")


def test_a_cluster_replica_takes_over_from_a_killed_master(local: Stack) -> None:
    local.up(only=("redis",), redis_cluster=True)
    env = exports(local)
    assert env["FANLINE_REDIS_CLUSTER"] == "true"
    with redis.RedisCluster.from_url(env["FANLINE_REDIS_URL"]) as cluster:
        assert (len(cluster.get_primaries()), len(cluster.get_replicas())) == (3, 3)
        replicas = [cluster.get_redis_connection(node) for node in cluster.get_replicas()]
        run(local, "kill", "redis-1")
        assert wait_until(lambda: any(node.info()["role"] == "master" for node in replicas), 30)
    run(local, "start", "redis-1")
    assert len(local.pids()) == 6


def test_a_missing_program_is_named_with_the_command_that_installs_it(local: Stack, tmp_path: Path) -> None:
    result = run(local, "up", status=1, PATH=str(tmp_path))
    assert "apt-get install default-jre-headless" in result.stderr


def test_a_failed_start_shows_the_log_and_leaves_nothing_running(local: Stack) -> None:
    local.up(only=("redis",))
    run(local, "down")
    (local.directory / "redis" / "dump.rdb").write_text("not a snapshot")
    result = run(local, "up", status=1)
    assert "Wrong signature" in result.stderr
    assert local.pids() == {}


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM], ids=lambda signum: signum.name)
def test_an_interrupted_start_leaves_nothing_running(local: Stack, signum: signal.Signals) -> None:
    with subprocess.Popen(command(local, "up")) as up:
        assert wait_until(lambda: "connect" in local.pids(), 120)
        os.kill(local.pids()["connect"], signal.SIGSTOP)  # so that the start cannot finish before the signal
        assert wait_until(lambda: len(local.pids()) == len(SERVICES), 120)
        started = family(*local.pids().values())
        up.send_signal(signum)
    assert up.returncode == 1
    assert not any(map(is_alive, started))


def test_down_spares_a_process_that_was_given_a_recorded_id(local: Stack) -> None:
    local.up(only=("redis",))
    run(local, "kill", "redis")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (local.directory / "redis.pid").write_text(f"{stranger.pid} 0\n")
        run(local, "down")
        assert stranger.poll() is None
