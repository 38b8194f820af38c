"""What stages send each other. A message only says where to look: its handler re-reads Postgres.

Ids are strings. `at` is the commit time of the change, in Unix milliseconds.
"""

from typing import Generic, Literal, TypeVar

import msgspec

from schemas.errors import BadRecord, NewerFormat
from schemas.topics import Outgoing, Topic

VERSION = 1

Cause = Literal["new", "changed", "old", "unsure"]


class Message(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    version: Literal[1] = 1
    at: int

    def to(self, topic: Topic, key: str | None = None) -> Outgoing:
        return Outgoing(topic, None if key is None else key.encode(), msgspec.json.encode(self))


class PostChanged(Message, frozen=True, tag="post-changed"):
    """A post should be in feeds. Only a `new` one is announced.

    A `changed` post is recent, and an `old` one is imported, restored or moved. An `unsure` change may just be an edit.
    """

    post_id: str
    author_id: str
    cause: Cause


class Chunk(Message, frozen=True, tag="chunk"):
    """Deliver a post to the followers whose ids run from `first` to `last`; null is an open end."""

    post_id: str
    announce: bool
    size: int
    first: str | None = None
    last: str | None = None


class PostGone(Message, frozen=True, tag="post-gone"):
    """A post may have left the feeds, or its place in them.

    `author_id` and `sorted_at` (microseconds from 2000, as in Postgres) say where it was, if known.
    `settled` is false if the change named no transaction, and so may not be visible yet.
    """

    post_id: str
    author_id: str | None
    sorted_at: int | None
    announce: bool
    settled: bool = True


class FollowChanged(Message, frozen=True, tag="follow-changed"):
    """A follow began or ended. `announce` lists the outcomes that are news."""

    user_id: str
    author_id: str
    announce: tuple[Literal["follow", "unfollow"], ...]


class AuthorPulled(Message, frozen=True, tag="author-pulled"):
    """Put an author on the pull lists of the followers from `first` to `last`; null means all."""

    author_id: str
    first: str | None = None
    last: str | None = None


class AuthorImported(Message, frozen=True, tag="author-imported"):
    """Copy an author's newest posts into the feeds of the followers from `first` to `last`; null means all."""

    author_id: str
    first: str | None = None
    last: str | None = None


class FollowersChanged(Message, frozen=True, tag="followers-changed"):
    """Tells the classifier how many followers an author may have gained and lost. Both figures are upper bounds."""

    author_id: str
    gained: int
    lost: int


class AuthorCounted(Message, frozen=True, tag="author-counted"):
    """A value of the hysteresis table: an author's last counts, and what has happened since.

    `at` is when the followers were counted, and `epoch` and `unattributed_unfollows` are Postgres's figures from just
    before then. A count stops once it is past the `thresholds`, so it holds only for those. `posts_a_day` includes the
    posts seen since they were counted.
    """

    pulled: bool
    pinned: bool
    followers: int
    posts_a_day: int
    gained: int = 0
    lost: int = 0
    thresholds: tuple[int, ...] = ()
    epoch: int = 0
    unattributed_unfollows: int = 0


class _Header(msgspec.Struct):
    type: str
    version: int


M = TypeVar("M")


class Decoder(Generic[M]):
    """Reads one message type, or a union of them."""

    def __init__(self, kind: object) -> None:
        self._decoder = msgspec.json.Decoder(kind)

    def __call__(self, value: bytes | None) -> M:
        try:
            message: M = self._decoder.decode(value or b"")
        except (ValueError, RecursionError) as error:
            _refuse_newer(value or b"")
            raise BadRecord(f"not a message that this topic carries: {error!s:.200}") from None
        return message


def _refuse_newer(value: bytes) -> None:
    try:
        version = msgspec.json.decode(value, type=_Header).version
    except (ValueError, RecursionError):
        return
    if version > VERSION:
        raise NewerFormat(f"the message has format version {version}, and this release reads {VERSION}")
