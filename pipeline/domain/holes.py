"""When a window is wrong to lack an entry."""

from pipeline.domain.cached_list import CachedList


def is_trusted(window: CachedList | None, epoch: int) -> bool:
    """Any other window is rebuilt before a read relies on it."""
    return window is not None and window.complete and window.epoch >= epoch


def holes(window: CachedList, entries: list[bytes]) -> list[bytes]:
    """The entries that are above the window's floor, and yet not in it."""
    held = set(window.entries)
    return [entry for entry in entries if entry < window.floor and entry not in held]
