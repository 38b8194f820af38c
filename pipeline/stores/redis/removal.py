"""Finding every key of a namespace, for `uninstall`."""

from pipeline.config.settings import Settings
from pipeline.stores.redis.keys import Keys, Kind
from pipeline.stores.redis.server_facts import plain_client

_KEYS_A_TRIP = 500


async def sweep_keys(settings: Settings, *, remove: bool) -> int:
    """Returns how many there were."""
    redis, names, count = plain_client(settings), Keys(settings.namespace), 0
    try:
        for kind in Kind:
            async for keys in redis.scan(names.pattern(kind), _KEYS_A_TRIP):
                count += len(keys)
                if remove:
                    await redis.run([("UNLINK", key) for key in keys])
    finally:
        await redis.close()
    return count
