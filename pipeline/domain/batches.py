"""Cutting work into pieces: by size, by weight or by key."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def slices(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def by_weight(items: Iterable[T], weight: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Yield runs of items that together weigh at most `limit`. A heavier item gets a run of its own."""
    run: list[T] = []
    total = 0
    for item in items:
        item_weight = weight(item)
        if run and total + item_weight > limit:
            yield run
            run, total = [], 0
        run.append(item)
        total += item_weight
    if run:
        yield run


def grouped(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups
