"""Postgres snapshots, which tell whether a statement could see the transactions that some events came from."""

from collections.abc import Iterable
from typing import NamedTuple

_WRAP = 1 << 32


class Snapshot(NamedTuple):
    """A snapshot in 64-bit transaction ids. Those from `xmax` on are invisible, and from `unused` on unassigned."""

    xmax: int
    running: frozenset[int]
    unused: int

    def sees(self, txids: Iterable[int]) -> bool:
        """Return whether all of these 32-bit transaction ids are visible.

        An id that this server has not assigned counts as visible: it is another server's, so waiting would never end.
        """
        widened = (widen(txid, self.xmax) for txid in txids)
        return not any(txid in self.running or self.xmax <= txid < self.unused for txid in widened)


def widen(txid: int, near: int) -> int:
    """Return the 64-bit transaction id nearest to `near` that has these low 32 bits."""
    return near + (txid - near + _WRAP // 2) % _WRAP - _WRAP // 2
