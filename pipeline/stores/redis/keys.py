"""The names of Redis keys: NAMESPACE:KIND:{BUCKET}:ID."""

import enum
from collections.abc import Sequence

from pipeline.domain.ids import Id

# The number of hash tags. It is small enough that a chunk's followers share Redis Cluster slots, and large enough to
# spread over dozens of shards. It is prime, since the low bits of time-ordered ids are mostly zero.
BUCKETS = 1021

OLD_KINDS = "[fpt]1"  # a glob for the kinds that earlier releases wrote


class Kind(enum.StrEnum):
    """What a key holds: a letter, then the version of its format. When a version rises, the old joins OLD_KINDS."""

    FEED = "f2"
    PULL_LIST = "p2"
    TIMELINE = "t2"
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

    def pattern(self, kind: str) -> str:
        return f"{self._namespace}:{kind}:*"

    @staticmethod
    def owner(key: bytes) -> str:
        """Return the id of the user or author whose key this is."""
        return key.rpartition(b":")[2].decode()
