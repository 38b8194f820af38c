"""Spacing out small batches under steady load, so that they grow. A quiet lane and a full one never wait."""

_BURST = 8


class BatchSpacer:
    def __init__(self, batches_a_second: float) -> None:
        self._interval = 1 / batches_a_second
        self._due = 0.0

    def pause_after(self, size: int, most: int, now: float) -> float:
        """Seconds to wait after a batch of `size` records, of the `most` that one can hold."""
        if size * 2 > most:
            return 0
        self._due = max(self._due, now - _BURST * self._interval) + self._interval
        return max(0, self._due - now)
