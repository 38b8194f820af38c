"""What readers do to windows: fetch them, and build them in two steps round a query."""

import random
import secrets
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pipeline.domain.cached_list import DEEP, Built, CachedList
from pipeline.domain.entries import END
from pipeline.domain.ids import Id
from pipeline.stores.redis.client import RedisClient, script
from pipeline.stores.redis.keys import Keys, Kind
from pipeline.stores.redis.pipelining import Command
from pipeline.stores.redis.upgrade import run_on_windows
from pipeline.stores.redis.writes import fill_args, pull_member

MAX_PULLED = 1000  # timelines merged into a page; a reader who follows more is served from SQL

_TOKEN, _EPOCH, _FLOOR = slice(1, 13), slice(13, 21), slice(25, None)
_COMPLETE = ord("C")


class Feed(NamedTuple):
    """`pulled` holds authors' ids as text, and is cut off just past MAX_PULLED."""

    window: CachedList
    pulled: list[bytes]


class CachedLists:
    """A token is the digest of the rules that a window was built under, and eight random bytes or DEEP and four."""

    def __init__(self, client: RedisClient, keys: Keys, *, cap: int, ttl: int, rules: str) -> None:
        self._run, self._keys, self.cap, self._ttl = partial(run_on_windows, client), keys, cap, ttl
        self._rules = bytes.fromhex(rules)

    async def feeds(self, users: Sequence[Id]) -> list[Feed | None]:
        """The feed is read first: if it is complete, so is any pull list with its token."""
        commands: list[Command] = []
        for user in users:
            feed, pull_list = self._keys_of(Kind.FEED, user)
            commands += [("LRANGE", feed, 0, -1), ("LRANGE", pull_list, 0, MAX_PULLED + 1)]
        replies = await self._run(commands)
        return [self._feed(members, pulled) for members, pulled in zip(replies[::2], replies[1::2], strict=True)]

    async def timelines(self, authors: Sequence[Id]) -> list[CachedList | None]:
        keys = self._keys.many(Kind.TIMELINE, authors)
        return [self._window(members) for members in await self._run([("LRANGE", key, 0, -1) for key in keys])]

    async def begin(self, kind: Kind, seen: dict[Id, CachedList | None], *, deep: bool = False) -> dict[Id, bytes]:
        """Replace the windows as they were `seen`. Returns the token of each that still needs its query.

        One that is being built is joined rather than replaced, so a builder's death delays nobody.
        """
        commands = []
        for owner, window in seen.items():
            unique = DEEP + secrets.token_bytes(4) if deep else secrets.token_bytes(8)
            marker = b"B" + self._rules + unique + bytes(12)
            ttl_ms = int(self._ttl * 1000 * random.uniform(0.9, 1))
            outdated = window.token if window and window.complete else b""
            commands.append(script("begin", self._keys_of(kind, owner), outdated, marker, ttl_ms))
        markers = zip(seen, await self._run(commands), strict=True)
        return {owner: marker[_TOKEN] for owner, marker in markers if marker[0] != _COMPLETE}

    async def seal(self, kind: Kind, owner: Id, token: bytes, built: Built) -> None:
        stamp = (self.cap, token, built.epoch.to_bytes(8), *fill_args(built.fill), len(built.pulled))
        members = (*map(pull_member, built.pulled), *built.fill.entries)
        await self._run([script("seal", self._keys_of(kind, owner), *stamp, *members)])

    def _keys_of(self, kind: Kind, owner: Id) -> list[str]:
        key = self._keys.one(kind, owner)
        return [key, self._keys.one(Kind.PULL_LIST, owner)] if kind is Kind.FEED else [key]

    def _feed(self, members: list[bytes], pulled: list[bytes]) -> Feed | None:
        window = self._window(members)
        if window is None or not pulled or pulled[0][_TOKEN] != window.token:
            return None
        return Feed(window, pulled[1:])

    def _window(self, members: list[bytes]) -> CachedList | None:
        if not members or not members[0].startswith(self._rules, 1):
            return None
        marker, entries = members[0], sorted(dict.fromkeys(members[:0:-1]))
        floor = marker[_FLOOR] or END
        del entries[bisect_left(entries, floor) :]
        return CachedList(marker[_TOKEN], marker[0] == _COMPLETE, int.from_bytes(marker[_EPOCH]), floor, entries)
