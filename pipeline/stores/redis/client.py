"""One Redis server or a cluster: round trips of commands, scripts, and noticing a restart."""

import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.connection import Connection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from pipeline.errors import Unavailable, UsageError
from pipeline.stores.redis.trips import Command, to_cluster, to_server

MeetServer = Callable[[str], Awaitable[None]]

_CONNECTIONS = 32
_sources: dict[str, str] = {}


class NoRoom(Unavailable):
    """Redis refused a write for lack of memory."""


class WrongType(NoRoom):
    """One of our keys holds another type of value."""


def script(name: str, keys: Sequence[str], *args: object) -> Command:
    return ("EVALSHA", _digest(name), len(keys), *keys, *args)


@cache
def _digest(name: str) -> str:
    folder = files(__package__) / "scripts"
    source = (folder / "common.lua").read_text() + (folder / f"{name}.lua").read_text()
    digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
    _sources[digest] = source
    return digest


class RedisClient:
    """`meet` gets the replication id of each new connection's server before the connection is used."""

    def __init__(self, url: str, *, cluster: bool, timeout: float, meet: MeetServer) -> None:
        self.is_cluster = cluster
        self._meet = meet
        self._met: set[str] = set()
        options: dict[str, Any] = {"protocol": 2, "socket_timeout": timeout, "socket_connect_timeout": timeout}
        self.redis: Redis | RedisCluster
        try:
            self.redis = self._cluster(url, options) if cluster else self._single(url, options, timeout)
        except (ValueError, TypeError, exceptions.RedisClusterException):
            raise UsageError("FANLINE_REDIS_URL has a port, database or option that is not valid.") from None

    def _single(self, url: str, options: dict[str, Any], timeout: float) -> Redis:
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=_CONNECTIONS,
            timeout=timeout,
            retry=Retry(NoBackoff(), 1, (exceptions.ConnectionError,)),
            redis_connect_func=self._greet,
            **options,
        )
        return Redis.from_pool(pool)

    def _cluster(self, url: str, options: dict[str, Any]) -> RedisCluster:
        cluster = RedisCluster.from_url(url, max_connections=2**31, retry=Retry(NoBackoff(), 2), **options)
        for kwargs in (cluster.connection_kwargs, *(node.connection_kwargs for node in cluster.startup_nodes)):
            kwargs["redis_connect_func"] = self._greet
        return cluster

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        """One round trip. After a broken connection a command may run twice."""
        with sorted_errors():
            replies = await self._pipeline(commands) if commands else []
            if any(isinstance(reply, Exception) for reply in replies):
                await self._recover(commands, replies)
            return replies

    async def _recover(self, commands: Sequence[Command], replies: list[Any]) -> None:
        """Redis forgets scripts when it restarts, and EVAL teaches it them again. Any other error is raised."""
        if forgotten := [place for place, each in enumerate(replies) if isinstance(each, exceptions.NoScriptError)]:
            again = [("EVAL", _sources[commands[place][1]], *commands[place][2:]) for place in forgotten]
            for place, reply in zip(forgotten, await self._pipeline(again), strict=True):
                replies[place] = reply
        for reply in replies:
            if isinstance(reply, exceptions.ReadOnlyError) and isinstance(self.redis, Redis):
                await self.redis.connection_pool.disconnect()  # demoted: its address may now lead to the new primary
            if isinstance(reply, (exceptions.MovedError, exceptions.ClusterCrossSlotError)) and not self.is_cluster:
                raise Unavailable("Redis is a cluster. Set FANLINE_REDIS_CLUSTER=true.")
            if isinstance(reply, Exception):
                raise reply

    async def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        redis = self.redis
        return await (to_server(redis, commands) if isinstance(redis, Redis) else to_cluster(redis, commands))

    async def infos(self, section: str) -> list[dict[str, Any]]:
        """INFO from every primary."""
        with sorted_errors():
            if isinstance(self.redis, Redis):
                return [await self.redis.info(section)]
            await self.redis.initialize()
            return [await self.redis.info(section, target_nodes=node) for node in self.redis.get_primaries()]

    async def meet_servers(self) -> None:
        """A connection can outlive a failover, so long-running processes also ask now and then."""
        for info in await self.infos("replication"):
            await self._meet_once(str(info.get("master_replid", "")))

    async def scan(self, pattern: str, size: int) -> AsyncIterator[list[bytes]]:
        """Matching keys, `size` at a time."""
        keys = []
        with sorted_errors():
            async for key in self.redis.scan_iter(match=pattern, count=1000):
                keys.append(key)
                if len(keys) == size:
                    yield keys
                    keys = []
        if keys:
            yield keys

    async def close(self) -> None:
        await self.redis.aclose()

    async def _greet(self, connection: Connection) -> None:
        await connection.on_connect()
        await connection.send_command("INFO", "replication")
        await self._meet_once(b"".join(re.findall(rb"master_replid:(\w+)", await connection.read_response())).decode())

    async def _meet_once(self, replid: str) -> None:
        if not replid:
            raise Unavailable("Redis's INFO has no master_replid, without which a restart would go unnoticed.")
        if replid not in self._met:
            await self._meet(replid)
            self._met.add(replid)


@contextmanager
def sorted_errors() -> Iterator[None]:
    try:
        yield
    except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
        full = isinstance(error, exceptions.OutOfMemoryError)
        kind = NoRoom if full else WrongType if "WRONGTYPE" in str(error) else Unavailable
        raise kind(f"Redis: {str(error) or type(error).__name__}") from error
