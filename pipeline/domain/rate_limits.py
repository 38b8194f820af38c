"""The workers' two rate limits, both leaky buckets: one on each author's fan-out, and one on small batches."""

_BURST_INSERTS = 20_000
_INSERTS_PER_SECOND = 10_000
_COST_PER_POST = 50  # the fixed work of a chunk, in inserts
_PRUNE_ABOVE_AUTHORS = 10_000

_BURST_BATCHES = 8


class FloodGate:
    """Limits each author's feed inserts in the `deliver` stage, so that a flood of posts delays nobody else's."""

    def __init__(self) -> None:
        self._empty_at: dict[str, float] = {}

    def admits(self, author: str, followers: int, now: float) -> bool:
        """Return whether the author is within the limit, and if so count the post against it."""
        empty_at = max(self._empty_at.get(author, now), now)
        if (empty_at - now) * _INSERTS_PER_SECOND >= _BURST_INSERTS:
            return False
        if len(self._empty_at) > _PRUNE_ABOVE_AUTHORS:
            self._empty_at = {each: at for each, at in self._empty_at.items() if at > now + 0.1}
        self._empty_at[author] = empty_at + (followers + _COST_PER_POST) / _INSERTS_PER_SECOND
        return True


class BatchSpacer:
    """Spaces out small batches under steady load, so that they grow. A quiet stage and a saturated one never wait."""

    def __init__(self, batches_per_second: float) -> None:
        self._interval = 1 / batches_per_second
        self._due = 0.0

    def pause_after(self, size: int, max_size: int, now: float) -> float:
        """Return the seconds to wait after a batch of `size` records, when a batch can hold `max_size`."""
        if size * 2 > max_size:
            return 0
        self._due = max(self._due, now - _BURST_BATCHES * self._interval) + self._interval
        return max(0, self._due - now)
