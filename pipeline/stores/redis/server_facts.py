"""How each Redis primary is set up."""

from typing import NamedTuple

from pipeline.config.settings import Settings
from pipeline.stores.redis.client import FindPrimaries, RedisClient


class RedisFacts(NamedTuple):
    version: str
    is_primary: bool
    is_cluster: bool
    memory_limit: int
    policy: str


def plain_client(settings: Settings, timeout: float = 10) -> RedisClient:
    """A client that touches no user's window, so that a restart of Redis means nothing to it."""

    async def ignore(replid: str, primaries: FindPrimaries | None = None) -> None:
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
        )
        for info in await client.infos("default")
    ]
