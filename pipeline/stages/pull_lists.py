"""Follows as the stages that keep pull lists handle them."""

from collections.abc import Iterable

from pipeline.domain.batches import grouped
from pipeline.domain.ids import Id
from pipeline.stores.redis.keys import Kind
from pipeline.stores.redis.writes import Addition, pull_member

FollowPair = tuple[Id, Id]  # a user, and an author
Readers = dict[Id, list[Id]]  # by author


def by_author(couples: Iterable[FollowPair]) -> Readers:
    return grouped((author, user) for user, author in couples)


def listings(couples: Iterable[FollowPair]) -> list[Addition]:
    """Each author, for their user's pull list."""
    return [Addition(Kind.PULL_LIST, users, pull_member(author)) for author, users in by_author(couples).items()]
