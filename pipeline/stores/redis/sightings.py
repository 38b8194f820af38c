"""The posts that a user's live feed knows they could see, kept so that another server can resume it."""

from collections.abc import Sequence

from pipeline.rules.ids import Id, IdCodec
from pipeline.stores.redis.client import RedisClient
from pipeline.stores.redis.keys import Keys, Kind

_KEPT_SECONDS = 24 * 3600


class Sightings:
    def __init__(self, client: RedisClient, keys: Keys, post_ids: IdCodec) -> None:
        self._client, self._keys, self._ids = client, keys, post_ids

    async def load(self, users: Sequence[Id]) -> list[list[Id]]:
        width, decode = self._ids.width, self._ids.from_descending
        values = await self._client.run([("GET", self._keys.one(Kind.LIVE, user)) for user in users])
        return [[decode(value[n : n + width]) for n in range(0, len(value or b""), width)] for value in values]

    async def save(self, lists: Sequence[tuple[Id, list[Id]]]) -> list[object]:
        packed = [
            (self._keys.one(Kind.LIVE, user), b"".join(map(self._ids.descending, posts))) for user, posts in lists
        ]
        return await self._client.run([("SET", key, value, "EX", _KEPT_SECONDS) for key, value in packed])
