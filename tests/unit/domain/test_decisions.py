"""Hysteresis, batching, the flood gate, a row's history and transaction ids."""

from fractions import Fraction
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.batches import by_weight, slices
from pipeline.domain.hysteresis import AuthorStats, Thresholds, should_pull
from pipeline.domain.rate_limits import FloodGate
from pipeline.domain.row_history import RowHistory
from pipeline.domain.snapshot import Snapshot, widen
from schemas.debezium import Op, RowChange

LINES = Thresholds(pull_above=10, push_below=7, pull_above_daily_writes=45)


def test_a_mode_changes_only_outside_the_band():
    for followers in range(14):
        for posts in range(50):
            above = followers > 10 or followers * posts > 45
            below = followers < 7 and followers * posts < 45 * Fraction(7, 10)
            for pulled in (False, True):
                assert should_pull(AuthorStats(pulled, False, followers, posts), LINES) == (
                    above or (pulled and not below)
                )
                assert should_pull(AuthorStats(pulled, True, followers, posts), LINES) == pulled


@given(st.lists(st.integers(0, 50), min_size=3, max_size=3), st.booleans(), st.integers(0, 60), st.integers(0, 60))
def test_deciding_twice_changes_nothing_whatever_the_lines(numbers, pulled, followers, posts):
    lines = Thresholds(max(numbers[:2]), min(numbers[:2]), numbers[2] + 1)
    once = should_pull(AuthorStats(pulled, False, followers, posts), lines)
    assert should_pull(AuthorStats(once, False, followers, posts), lines) == once


@given(st.lists(st.integers(0, 30)), st.integers(1, 20))
def test_batches_keep_everything_in_order_and_within_bounds(items, most):
    pieces, runs = list(slices(items, most)), list(by_weight(items, lambda item: item, most))
    assert [item for piece in pieces for item in piece] == [item for run in runs for item in run] == items
    assert all(len(piece) == most for piece in pieces[:-1]) and all(0 < len(piece) <= most for piece in pieces)
    assert all(len(run) == 1 or 0 <= sum(run) <= most for run in runs) and all(runs)
    assert all(sum(run) + following[0] > most for run, following in pairwise(runs))


@given(st.integers(0, 5000))
def test_a_flood_shuts_out_its_author_alone_and_only_for_a_while(followers):
    gate = FloodGate()
    admitted = sum(gate.admits("flooder", followers, 0) for _ in range(1000))
    assert 1 <= admitted <= 401 and admitted * followers <= 25_000
    assert gate.admits("another", followers, 0)
    assert gate.admits("flooder", followers, 3)


STEPS = st.tuples(
    st.sampled_from([b"a", b"b"]), st.booleans(), st.sampled_from(["seen"] * 4 + ["lost", "moved", "retried"])
)


@given(st.lists(STEPS, max_size=30), st.booleans())
def test_an_update_is_called_the_same_only_if_it_is(steps, full):
    """An event that is lost raises the epoch, and one that another worker took clears the history."""
    history = RowHistory(("id", "hidden"), ("id", "hidden") if full else ("id",), comparable=True)
    table, known, epoch = {b"a": False, b"b": False}, set(), 0
    for at, (key, hidden, fate) in enumerate(steps, 1):
        before, after = {"id": key, "hidden": table[key]}, {"id": key, "hidden": hidden}
        change, table[key] = RowChange(Op.UPDATE, {"id": key}, before if full else None, after, at, at), hidden
        if fate in ("lost", "moved"):
            known.clear()
            epoch = at if fate == "lost" else epoch
            if fate == "moved":
                history.forget()
            continue
        for _ in range(2 if fate == "retried" else 1):
            history.begin()
            assert history.observe(key, change, epoch).same == (before == after if full or key in known else None)
        history.commit()
        known.add(key)


@given(st.integers(2**31, 2**40) | st.sampled_from([2**32 - 1, 2**32, 2**33]), st.integers(1 - 2**31, 2**31 - 1))
def test_a_transaction_id_widens_to_the_nearest(near, distance):
    assert widen((near + distance) % 2**32, near) == near + distance


@given(st.integers(2**32 - 6, 2**32 + 6), st.sets(st.integers(1, 5)), st.integers(-8, 8))
def test_a_snapshot_sees_what_has_ended_across_a_wraparound(xmax, behind, offset):
    snapshot = Snapshot(xmax, frozenset(xmax - each for each in behind), xmax + 3)
    assert snapshot.sees([(xmax + offset) % 2**32]) == (-offset not in behind and offset not in (0, 1, 2))
