"""Cutting work into pieces loses and reorders nothing."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.batches import by_weight, slices


@given(st.lists(st.integers(0, 30)), st.integers(1, 20))
def test_batches_keep_everything_in_order_and_within_bounds(items, limit):
    pieces, runs = list(slices(items, limit)), list(by_weight(items, lambda item: item, limit))
    assert [item for piece in pieces for item in piece] == [item for run in runs for item in run] == items
    assert all(len(piece) == limit for piece in pieces[:-1]) and all(0 < len(piece) <= limit for piece in pieces)
    assert all(len(run) == 1 or 0 <= sum(run) <= limit for run in runs) and all(runs)
    assert all(sum(run) + following[0] > limit for run, following in pairwise(runs))
