"""What a row held before a change, with and without `REPLICA IDENTITY FULL`."""

from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.row_history import RowHistory
from schemas.debezium import Op, RowChange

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
