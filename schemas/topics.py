"""The catalogue of Fanline's own topics, by their names after the namespace."""

import enum
from typing import NamedTuple


class Topic(enum.StrEnum):
    CHANGES = "changes"  # new and changed posts, keyed by author
    NOTABLE = "notable"  # posts and follower changes of large, very busy or pulled authors, keyed by author
    CHUNKS = "chunks"  # fan-out for audiences that fit one chunk
    BULK = "chunks.bulk"  # fan-out for larger audiences and floods
    IMPORTS = "imports"  # old posts and doubtful edits, keyed by author
    CELEBRITY = "celebrity"  # posts of pulled authors, keyed by author
    BACKFILL = "backfill"  # follows, unfollows and changes of mode
    CLEANUP = "cleanup"  # posts that may have left the feeds, keyed by author if known
    FEED_UPDATES = "feed-updates"  # the public event stream, keyed by author
    DEAD_LETTERS = "dead-letters"  # records that can never be processed
    STANDINGS = "standings"  # changelog of the hysteresis table, partitioned like `notable`

    def under(self, namespace: str) -> str:
        return f"{namespace}.{self}"


class Outgoing(NamedTuple):
    """A record to be sent. Without a key it goes to any partition."""

    topic: Topic
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes], ...] = ()
