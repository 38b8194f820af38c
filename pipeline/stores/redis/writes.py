"""What workers do to windows. None of it creates one."""

import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pipeline.precedence import give_way
from pipeline.rules.batches import by_weight, slices
from pipeline.rules.entries import END
from pipeline.rules.ids import Id
from pipeline.rules.window import Fill
from pipeline.stores.redis.client import NoRoom, RedisClient, script
from pipeline.stores.redis.keys import Keys, Kind, bucket

_WRITES_A_CALL = 250  # under a millisecond of Redis's time, during which readers wait
_WRITES_A_TRIP = 2600  # Redis serves others between a trip's calls, and stays busy while the next is prepared
_WRITES_A_SCAN = 12  # reading a whole window costs about as much as this many writes
_UNCAPPED = 2**40

Pair = tuple[Id, bytes]
StillHeld = Callable[[list[Pair]], Awaitable[set[Pair]]]


class _Call(NamedTuple):
    number: int
    kind: Kind
    owners: Sequence[Id]
    args: tuple[object, ...]
    weight: int = 1  # writes for each owner


def fill_args(fill: Fill) -> tuple[object, object]:
    return b"" if fill.floor == END else fill.floor, "" if fill.expires_ms is None else fill.expires_ms


def pull_member(author: Id) -> bytes:
    return str(author).encode()


class WindowWrites:
    def __init__(self, client: RedisClient, keys: Keys, cap: int) -> None:
        self._client, self._keys, self._cap = client, keys, cap

    async def push(self, jobs: Sequence[tuple[Kind, Sequence[Id], bytes]]) -> list[list[Id]]:
        """Add each job's member to its owners' windows. Returns, for each job, the owners who have one."""
        calls = [
            _Call(number, kind, owners, (_UNCAPPED if kind is Kind.PULL_LIST else self._cap, member))
            for number, (kind, owners, member) in enumerate(jobs)
        ]
        return await self._present("add", calls)

    async def existing(self, kind: Kind, owners: Sequence[Id]) -> list[Id]:
        return (await self._present("absent", [_Call(0, kind, owners, ())]))[0]

    async def merge(self, jobs: Iterable[tuple[Kind, Sequence[Id], Fill]]) -> None:
        calls = [
            _Call(0, kind, owners, (self._cap, *fill_args(fill), *fill.entries), 1 + len(fill.entries))
            for kind, owners, fill in jobs
        ]
        await self._run("copy", calls)

    async def remove(
        self, kind: Kind, jobs: Iterable[tuple[Sequence[Id], Sequence[bytes]]], still_held: StillHeld
    ) -> None:
        """Mark, re-read, sweep. An add at any moment clears the mark, so a post that came back stays."""
        tombstone = -1 - secrets.randbelow(2**52)
        calls = [
            _Call(0, kind, owners, (tombstone, *members), min(len(members), _WRITES_A_SCAN))
            for owners, members in jobs
            if members
        ]
        marked: list[Any] = [
            (call.owners[key - 1], call.args[member])
            for call, reply in await self._run("mark", calls)
            for key, member in reply
        ]
        if marked:
            held = await still_held(marked)
            await self.push([(kind, [owner], member) for owner, member in held.intersection(marked)])
            await self._run("sweep", [_Call(0, kind, list({owner for owner, _ in marked}), (tombstone,))])

    async def drop(self, kind: Kind, owners: Sequence[Id]) -> None:
        for some in slices(owners, _WRITES_A_TRIP):
            await self._client.run([("UNLINK", key) for key in self._keys.many(kind, some)])

    async def _present(self, name: str, calls: list[_Call]) -> list[list[Id]]:
        present: list[list[Id]] = [[] for _ in calls]
        for call, places in await self._run(name, calls):
            absent = set(places)
            present[call.number] += (
                [owner for place, owner in enumerate(call.owners, 1) if place not in absent] if absent else call.owners
            )
        return present

    async def _run(self, name: str, calls: Iterable[_Call]) -> list[tuple[_Call, Any]]:
        replies: list[tuple[_Call, Any]] = []
        for trip in by_weight(self._cut(calls), lambda call: len(call.owners) * call.weight, _WRITES_A_TRIP):
            await give_way()
            commands = [script(name, self._keys.many(call.kind, call.owners), *call.args) for call in trip]
            try:
                replies.extend(zip(trip, await self._client.run(commands), strict=True))
            except NoRoom:  # a window that cannot take a write is no longer complete, and its room is needed
                for call in trip:
                    await self.drop(call.kind, call.owners)
        return replies

    def _cut(self, calls: Iterable[_Call]) -> Iterator[_Call]:
        """Into calls that are short, and whose keys share a cluster slot."""
        for call in calls:
            for owners in _by_bucket(call.owners) if self._client.is_cluster else [call.owners]:
                for some in slices(owners, max(1, _WRITES_A_CALL // call.weight)):
                    yield call._replace(owners=some)


def _by_bucket(owners: Sequence[Id]) -> list[Sequence[Id]]:
    groups = defaultdict(list)
    for owner in owners:
        groups[bucket(owner)].append(owner)
    return list(groups.values())
