"""One Redis server or a cluster: round trips of commands, scripts, and noticing a change of server."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis, RedisCluster
from redis.asyncio.connection import Connection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from pipeline.errors import InternalError, Refused, UsageError
from pipeline.stores.redis.errors import IsReplica, translate, translate_errors
from pipeline.stores.redis.errors import NoRoom as NoRoom
from pipeline.stores.redis.errors import WrongType as WrongType
from pipeline.stores.redis.pipelining import Command, to_cluster, to_server

_CONNECTIONS = 32
_WINDOW_WRITES = frozenset(("EVALSHA", "EVAL", "UNLINK"))
_sources: dict[str, str] = {}

FindPrimaries = Callable[[], Awaitable[set[str]]]


class MeetServer(Protocol):
    """Gets a server's replication id before its first use, and again, with `primaries`, before each write to it."""

    async def __call__(self, replid: str, primaries: FindPrimaries | None = None) -> None: ...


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
    """A client that refuses a replica, and tells `meet` which servers it uses."""

    def __init__(self, url: str, *, cluster: bool, timeout: float, meet: MeetServer) -> None:
        self.is_cluster = cluster
        self._meet = meet
        self._met: set[str] = set()
        self._replids: WeakKeyDictionary[Connection, str] = WeakKeyDictionary()
        options: dict[str, Any] = {"protocol": 2, "socket_timeout": timeout, "socket_connect_timeout": timeout}
        self.redis: Redis | RedisCluster
        try:
            self.redis = self._cluster(url, options) if cluster else self._single(url, options, timeout)
        except (ValueError, TypeError, exceptions.RedisClusterException):
            raise UsageError("FANLINE_REDIS_URL has a port, database or option that is not valid.", "redis") from None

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
        with translate_errors():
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
            if isinstance(reply, exceptions.ReadOnlyError):
                await self._disconnect()
            if isinstance(reply, (exceptions.MovedError, exceptions.ClusterCrossSlotError)) and not self.is_cluster:
                raise Refused("Redis is a cluster. Set FANLINE_REDIS_CLUSTER=true.", "redis")
            if isinstance(reply, Exception):
                raise reply

    async def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        writes = any(command[0] in _WINDOW_WRITES for command in commands)
        claim = self._claim if writes else None
        if isinstance(self.redis, Redis):
            return await to_server(self.redis, commands, claim)
        return await to_cluster(self.redis, commands, claim, self._claim_cluster if writes else None)

    async def infos(self, section: str) -> list[dict[str, Any]]:
        """INFO from every primary."""
        with translate_errors():
            if isinstance(self.redis, Redis):
                return [await self.redis.info(section)]
            await self.redis.initialize()
            return [await self.redis.info(section, target_nodes=node) for node in self.redis.get_primaries()]

    async def meet_servers(self) -> None:
        """A connection can outlive a failover, so long-running processes also ask now and then."""
        for info in await self.infos("replication"):
            try:
                await self._admit(info)
            except IsReplica:
                await self._disconnect()
                raise

    async def scan(self, pattern: str, size: int) -> AsyncIterator[list[bytes]]:
        """Matching keys, `size` at a time."""
        keys = []
        with translate_errors():
            async for key in self.redis.scan_iter(match=pattern, count=1000):
                keys.append(key)
                if len(keys) == size:
                    yield keys
                    keys = []
        if keys:
            yield keys

    async def close(self) -> None:
        await self.redis.aclose()

    async def _disconnect(self) -> None:
        """Leave a server that has been demoted. Its address may now lead to the new primary."""
        if isinstance(self.redis, Redis):
            await self.redis.connection_pool.disconnect()

    async def _greet(self, connection: Connection) -> None:
        try:
            await connection.on_connect()
            await self._identify(connection)
        except BaseException as error:
            await connection.disconnect(nowait=True)  # or the pool would hand it out as if it had been greeted
            if isinstance(error, exceptions.ResponseError) and isinstance(translate(error), InternalError):
                raise Refused(f"Redis: {error}. Check FANLINE_REDIS_URL.", "redis") from error  # no such database, say
            raise

    async def _identify(self, connection: Connection) -> str:
        await connection.send_command("INFO", "replication")
        info = dict(re.findall(r"(\w+):(\w+)", (await connection.read_response()).decode()))
        self._replids[connection] = replid = await self._admit(info)
        return replid

    async def _admit(self, info: dict[str, Any]) -> str:
        """Return the replication id in a server's INFO, once the server is known to be fit for use."""
        if info.get("role") == "slave" and not self.is_cluster:
            raise IsReplica("Redis is a replica. Point FANLINE_REDIS_URL at the primary.", "redis")
        if not (replid := str(info.get("master_replid", ""))):
            raise Refused("Redis's INFO has no master_replid, without which a restart would go unnoticed.", "redis")
        if replid not in self._met:
            await self._meet(replid)
            self._met.add(replid)
        return replid

    async def _claim(self, connection: Connection) -> None:
        """Make the connection's server one of those that hold the cache, unless it already is."""

        async def primaries() -> set[str]:
            # A primary changes its id when its first replica attaches, so the one from the greeting may be outdated.
            return {await self._identify(connection), *await self._cluster_primaries()}

        await self._meet(self._replids[connection], primaries)

    async def _claim_cluster(self) -> None:
        """Claim every primary, for commands that redis-py routes by itself."""
        for replid in await self._cluster_primaries():
            await self._meet(replid, self._cluster_primaries)

    async def _cluster_primaries(self) -> set[str]:
        """Return the replication ids of the cluster's primaries that answer. A single server has none."""
        cluster = self.redis
        if isinstance(cluster, Redis):
            return set()
        asking = (cluster.info("replication", target_nodes=node) for node in cluster.get_primaries())
        infos = await asyncio.gather(*asking, return_exceptions=True)
        return {await self._admit(info) for info in infos if isinstance(info, dict)}
