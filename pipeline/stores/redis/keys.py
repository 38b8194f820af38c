"""The one owner of key names: NAMESPACE:KIND:{BUCKET}:ID, where the kind ends in the version of its contents."""

import enum
from collections.abc import Sequence

from pipeline.domain.ids import Id

# The hash tag. Few enough that a chunk's followers share Redis Cluster slots, many enough to spread
# over dozens of shards, and prime, since the low bits of time-ordered ids are mostly zero.
BUCKETS = 1021


class Kind(enum.StrEnum):
    FEED = "f1"
    PULL_LIST = "p1"
    TIMELINE = "t1"
    LIVE = "l1"  # a string: the posts that a user's live feed may report as removed


def bucket(owner: Id) -> int:
    return int(owner) % BUCKETS


class Keys:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._prefixes = {kind: [f"{namespace}:{kind}:{{{n}}}:" for n in range(BUCKETS)] for kind in Kind}

    def one(self, kind: Kind, owner: Id) -> str:
        return f"{self._prefixes[kind][bucket(owner)]}{owner}"

    def many(self, kind: Kind, owners: Sequence[Id]) -> list[str]:
        prefixes = self._prefixes[kind]
        return [f"{prefixes[int(owner) % BUCKETS]}{owner}" for owner in owners]

    def pattern(self, kind: Kind) -> str:
        return f"{self._namespace}:{kind}:*"

    @staticmethod
    def owner(key: bytes) -> str:
        return key.rpartition(b":")[2].decode()
