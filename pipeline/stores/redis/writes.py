"""What workers do to windows. None of it creates one."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from pipeline.domain.batches import grouped
from pipeline.domain.cached_list import Fill
from pipeline.domain.entries import END
from pipeline.domain.ids import Id, IdCodec
from pipeline.stores.redis.calls import Call, Calls
from pipeline.stores.redis.client import RedisClient
from pipeline.stores.redis.keys import Keys, Kind

_UNCAPPED = 2**40
_SEARCHES_A_SCAN = 12

Pair = tuple[Id, bytes]
Doubts = Iterable[tuple[Sequence[Id], Sequence[bytes]]]  # owners, and members to look for in their windows
StillHeld = Callable[[list[Pair]], Awaitable[set[Pair]]]


class Addition(NamedTuple):
    """A member that `is_new` is not looked for first. A second copy only takes room, until a trim."""

    kind: Kind
    owners: Sequence[Id]
    member: bytes
    is_new: bool = False


class Seen(NamedTuple):
    """The copies of a member that a window held while it had this marker."""

    marker: bytes
    copies: int


def fill_args(fill: Fill) -> tuple[object, object]:
    return b"" if fill.floor == END else fill.floor, "" if fill.expires_ms is None else fill.expires_ms


def pull_member(author: Id) -> bytes:
    return str(author).encode()


def pulled_authors(members: Iterable[bytes], users: IdCodec) -> list[Id]:
    return [users.parse(member.decode()) for member in members]


class CacheWrites:
    def __init__(self, client: RedisClient, keys: Keys, cap: int) -> None:
        self._calls, self._cap = Calls(client, keys), cap
        self._search, self._rewrite = 2 + cap // 128, cap  # what each costs Redis, in appends

    async def push(self, additions: Sequence[Addition]) -> list[list[Id]]:
        """Add each member to its owners' windows. Returns, for each, the owners who have one."""
        calls = []
        for number, (kind, owners, member, is_new) in enumerate(additions):
            name, weight = ("append", 1) if is_new else ("ensure", self._search)
            cap = _UNCAPPED if kind is Kind.PULL_LIST else self._cap
            calls.append(Call(name, kind, owners, (cap, member), weight, number))
        return await self._present(calls)

    async def existing(self, kind: Kind, owners: Sequence[Id]) -> list[Id]:
        return (await self._present([Call("absent", kind, owners)]))[0]

    async def merge(self, jobs: Iterable[tuple[Kind, Sequence[Id], Fill]]) -> None:
        await self._calls.run(
            Call("copy", kind, owners, (self._cap, *fill_args(fill), *fill.entries), self._rewrite)
            for kind, owners, fill in jobs
            if fill.entries or fill.expires_ms is not None
        )

    async def remove(self, kind: Kind, doubts: Doubts, still_held: StillHeld) -> None:
        """Look, re-read, sweep. What is added after the look stays, so a post that came back is not lost."""
        while seen := await self.look(kind, doubts):
            held = await still_held(list(seen))
            left = await self.sweep(kind, {pair: each for pair, each in seen.items() if pair not in held})
            doubts = [([owner], members) for owner, members in grouped(left).items()]

    async def look(self, kind: Kind, doubts: Doubts) -> dict[Pair, Seen]:
        calls = [
            Call("look", kind, owners, tuple(members), self._search * min(len(members), _SEARCHES_A_SCAN))
            for owners, members in doubts
            if members
        ]
        return {
            (call.owners[place - 1], member): Seen(marker, copies)
            for call, reply in await self._calls.run(calls)
            for place, marker, members in reply
            for member, copies in members
        }

    async def sweep(self, kind: Kind, seen: dict[Pair, Seen]) -> set[Pair]:
        """Returns the pairs that need another look, because their window has been revised since."""
        args: dict[Id, list[object]] = {}
        for (owner, member), (marker, copies) in seen.items():
            own = args.setdefault(owner, [marker])
            own += member, copies
            if own[0] != marker:
                own[0] = b""
        counted = {owner: (len(own), *own) for owner, own in args.items()}
        weight = self._search * min(max(map(len, args.values()), default=2) // 2, _SEARCHES_A_SCAN)
        (swept,) = await self._present([Call("sweep", kind, list(args), (), weight, own_args=counted)])
        revised = args.keys() - swept
        return {pair for pair in seen if pair[0] in revised}

    async def drop(self, kind: Kind, owners: Sequence[Id]) -> None:
        await self._calls.drop(kind, owners)

    async def _present(self, calls: list[Call]) -> list[list[Id]]:
        present: list[list[Id]] = [[] for _ in calls]
        for call, places in await self._calls.run(calls):
            absent = set(places)
            present[call.number] += (
                [owner for place, owner in enumerate(call.owners, 1) if place not in absent] if absent else call.owners
            )
        return present
