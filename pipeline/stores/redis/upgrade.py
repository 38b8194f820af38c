"""Windows of layout 1 are sorted sets. Each becomes a list when a command first meets it."""

from collections.abc import Sequence
from typing import Any

from pipeline.stores.redis.client import RedisClient, WrongType, script
from pipeline.stores.redis.pipelining import Command, keys_in


async def run_on_windows(client: RedisClient, commands: Sequence[Command]) -> list[Any]:
    try:
        return await client.run(commands)
    except WrongType:
        await client.run([script("upgrade", keys_in(command)) for command in commands])
        return await client.run(commands)
