"""Whether a statement could see the transactions that some events came from."""

from collections.abc import Iterable
from typing import NamedTuple

_WRAP = 1 << 32


class Snapshot(NamedTuple):
    """64-bit transaction ids: all from `xmax` on are invisible, and `unused` on are not yet given out."""

    xmax: int
    running: frozenset[int]
    unused: int

    def sees(self, txids: Iterable[int]) -> bool:
        """An id that this server has not given out is from another, and waiting for it is futile."""
        widened = (widen(txid, self.xmax) for txid in txids)
        return not any(txid in self.running or self.xmax <= txid < self.unused for txid in widened)


def widen(txid: int, near: int) -> int:
    """The 64-bit id nearest to `near` that has these low 32 bits."""
    return near + (txid - near + _WRAP // 2) % _WRAP - _WRAP // 2
