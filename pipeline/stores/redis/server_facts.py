"""How each Redis primary is set up."""

from typing import NamedTuple

from redis.asyncio import Redis
from redis.exceptions import ResponseError

from pipeline.settings import Settings
from pipeline.stores.redis.client import RedisClient, sorted_errors


class RedisFacts(NamedTuple):
    """`compact` holds the limits on compact sorted sets, and is empty where CONFIG is not allowed."""

    version: str
    is_primary: bool
    is_cluster: bool
    memory_limit: int
    policy: str
    compact: dict[str, int]


def plain_client(settings: Settings, timeout: float = 10) -> RedisClient:
    """A client that touches no user's window, so that a restart of Redis means nothing to it."""

    async def ignore(replid: str) -> None:
        pass

    return RedisClient(settings.address("redis_url"), cluster=settings.redis_cluster, timeout=timeout, meet=ignore)


async def describe_redis(client: RedisClient) -> list[RedisFacts]:
    return [
        RedisFacts(
            str(info["redis_version"]),
            info["role"] == "master",
            bool(info.get("cluster_enabled")),
            int(info.get("maxmemory", 0)),
            str(info.get("maxmemory_policy", "noeviction")),
            compact,
        )
        for info, compact in zip(await client.infos("default"), await _compact_limits(client), strict=True)
    ]


async def _compact_limits(client: RedisClient) -> list[dict[str, int]]:
    redis, found = client.redis, []
    with sorted_errors():
        for target in [{}] if isinstance(redis, Redis) else [{"target_nodes": n} for n in redis.get_primaries()]:
            try:
                values = await redis.config_get("zset-max-listpack-*", **target)
            except ResponseError:
                values = {}
            found.append({str(name): int(value or 0) for name, value in values.items()})
    return found
