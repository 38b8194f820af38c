"""Which authors are flooding the first lane: a leaky bucket of feed inserts for each."""

_BURST = 20_000
_DRAINED_A_SECOND = 10_000
_COST_OF_A_POST = 50  # the fixed work of a chunk, in inserts
_SWEEP_ABOVE = 10_000


class FloodGate:
    def __init__(self) -> None:
        self._empty_at: dict[str, float] = {}

    def admits(self, author: str, followers: int, now: float) -> bool:
        empty_at = max(self._empty_at.get(author, now), now)
        if (empty_at - now) * _DRAINED_A_SECOND >= _BURST:
            return False
        if len(self._empty_at) > _SWEEP_ABOVE:
            self._empty_at = {each: at for each, at in self._empty_at.items() if at > now + 0.1}
        self._empty_at[author] = empty_at + (followers + _COST_OF_A_POST) / _DRAINED_A_SECOND
        return True
