"""Transaction ids and their visibility, across a wraparound."""

from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.snapshot import Snapshot, widen


@given(st.integers(2**31, 2**40) | st.sampled_from([2**32 - 1, 2**32, 2**33]), st.integers(1 - 2**31, 2**31 - 1))
def test_a_transaction_id_widens_to_the_nearest(near, distance):
    assert widen((near + distance) % 2**32, near) == near + distance


@given(st.integers(2**32 - 6, 2**32 + 6), st.sets(st.integers(1, 5)), st.integers(-8, 8))
def test_a_snapshot_sees_what_has_ended_across_a_wraparound(xmax, behind, offset):
    snapshot = Snapshot(xmax, frozenset(xmax - each for each in behind), xmax + 3)
    assert snapshot.sees([(xmax + offset) % 2**32]) == (-offset not in behind and offset not in (0, 1, 2))
