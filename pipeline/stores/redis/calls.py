"""Running a script over any number of windows, in calls and round trips short enough for readers to get in between."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pipeline.domain.batches import by_weight, grouped, slices
from pipeline.domain.ids import Id
from pipeline.priority import yield_to_urgent_work
from pipeline.stores.redis.client import NoRoom, RedisClient, script
from pipeline.stores.redis.keys import Keys, Kind, bucket
from pipeline.stores.redis.pipelining import Command
from pipeline.stores.redis.upgrade import run_on_windows

_WRITES_A_CALL = 400  # under a millisecond of Redis's time, during which readers wait
_WRITES_A_TRIP = 5200  # a default chunk and its timeline; Redis serves others between a trip's calls


class Call(NamedTuple):
    """`weight` is the cost for each owner, in appends. Each owner's `own_args` follow `args`."""

    script: str
    kind: Kind
    owners: Sequence[Id]
    args: tuple[object, ...] = ()
    weight: int = 1
    number: int = 0
    own_args: Mapping[Id, Sequence[object]] | None = None


class Calls:
    def __init__(self, client: RedisClient, keys: Keys) -> None:
        self._client, self._keys = client, keys

    async def run(self, calls: Iterable[Call]) -> list[tuple[Call, Any]]:
        """Returns the pieces that the calls were cut into, with their replies."""
        replies: list[tuple[Call, Any]] = []
        for trip in by_weight(self._cut(calls), lambda call: len(call.owners) * call.weight, _WRITES_A_TRIP):
            await yield_to_urgent_work()
            try:
                replies += zip(trip, await run_on_windows(self._client, list(map(self._command, trip))), strict=True)
            except NoRoom:  # a window that cannot take a write is no longer complete, and its room is needed
                for call in trip:
                    await self.drop(call.kind, call.owners)
        return replies

    async def drop(self, kind: Kind, owners: Sequence[Id]) -> None:
        for some in slices(owners, _WRITES_A_TRIP):
            await self._client.run([("UNLINK", key) for key in self._keys.many(kind, some)])

    def _command(self, call: Call) -> Command:
        own = [arg for owner in call.owners for arg in call.own_args[owner]] if call.own_args else ()
        return script(call.script, self._keys.many(call.kind, call.owners), *call.args, *own)

    def _cut(self, calls: Iterable[Call]) -> Iterator[Call]:
        """Into calls that are short, and whose keys share a cluster slot."""
        for call in calls:
            most, rest = max(1, _WRITES_A_CALL // call.weight), call[3:]
            for owners in self._by_slot(call.owners):
                for start in range(0, len(owners), most):
                    yield Call(call.script, call.kind, owners[start : start + most], *rest)

    def _by_slot(self, owners: Sequence[Id]) -> Iterable[Sequence[Id]]:
        return grouped(zip(map(bucket, owners), owners, strict=True)).values() if self._client.is_cluster else [owners]
