"""Pipelines, without the Python that redis-py runs for every argument and reply. An error is a reply like any other."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import Connection

Command = tuple[Any, ...]
Claim = Callable[[Connection], Awaitable[None]]  # runs before the commands are sent on a connection

_ASTRAY = (exceptions.AskError, exceptions.TryAgainError, exceptions.ClusterError, exceptions.ConnectionError)


def keys_in(command: Command) -> Sequence[str]:
    """Of a script, or of a command with one key."""
    return command[3 : 3 + command[2]] if command[0] in ("EVALSHA", "EVAL") else command[1:2]


async def to_server(redis: Redis, commands: Sequence[Command], claim: Claim | None) -> list[Any]:
    connection = await redis.connection_pool.get_connection()  # type: ignore[no-untyped-call]
    try:
        return await _exchange(connection, commands, claim)
    finally:
        await redis.connection_pool.release(connection)


async def to_cluster(
    cluster: RedisCluster,
    commands: Sequence[Command],
    claim: Claim | None,
    claim_all: Callable[[], Awaitable[None]] | None,
) -> list[Any]:
    """Commands go by the known map of slots. Those that it leads astray are left to redis-py, which mends the map."""
    await cluster.initialize()
    replies: list[Any] = [exceptions.ConnectionError()] * len(commands)
    places: dict[ClusterNode, list[int]] = defaultdict(list)
    with suppress(exceptions.SlotNotCoveredError):
        for place, command in enumerate(commands):
            places[cluster.nodes_manager.get_node_from_slot(cluster.keyslot(keys_in(command)[0]))].append(place)

    async def to_node(node: ClusterNode, mine: list[int]) -> None:
        connection = node.acquire_connection()
        try:
            with suppress(exceptions.ConnectionError, exceptions.TimeoutError, TimeoutError):
                if not connection.is_connected:
                    await connection.connect()  # type: ignore[no-untyped-call]
                answers = await _exchange(connection, [commands[n] for n in mine], claim)
                for place, reply in zip(mine, answers, strict=True):
                    replies[place] = reply
        finally:
            node.release(connection)

    await asyncio.gather(*(to_node(*each) for each in places.items()))
    if astray := [place for place, reply in enumerate(replies) if isinstance(reply, _ASTRAY)]:
        pipeline = cluster.pipeline(transaction=False)
        for place in astray:
            pipeline.execute_command(*commands[place])
        for place, reply in zip(astray, await pipeline.execute(raise_on_error=False), strict=True):
            replies[place] = reply
        if claim_all:  # only now is it known where they went
            await claim_all()
    return replies


async def _exchange(connection: Connection, commands: Sequence[Command], claim: Claim | None) -> list[Any]:
    replies: list[Any] = []
    if claim:
        await claim(connection)
        if not connection.is_connected:  # sending would connect anew, perhaps to a server that is not claimed
            raise exceptions.ConnectionError("the connection was closed")
    try:
        await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)), check_health=False)
        async with asyncio.timeout(connection.socket_timeout):
            for _ in commands:
                try:
                    replies.append(await connection.read_response(timeout=math.inf))
                except exceptions.ResponseError as error:
                    replies.append(error)
    finally:
        if len(replies) < len(commands):
            await connection.disconnect(nowait=True)
    return replies
