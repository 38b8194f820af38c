"""An estimate confirms a mode only if every figure within it does."""

from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.hysteresis import AuthorStats, Estimate, Mode, Thresholds, mode_holds, should_pull

THRESHOLDS = Thresholds(pull_above=10, push_below=7, pull_above_daily_writes=40)
ESTIMATES = st.tuples(st.integers(0, 14), st.integers(0, 14)).map(lambda ends: Estimate(*sorted(ends)))


@given(st.builds(Mode, st.booleans(), st.booleans()), ESTIMATES, ESTIMATES)
def test_a_mode_holds_exactly_when_no_possible_count_would_change_it(mode, followers, posts):
    figures = product(range(followers.low, followers.high + 1), range(posts.low, posts.high + 1))
    wanted = {should_pull(AuthorStats(*mode, *each), THRESHOLDS) for each in figures}
    assert mode_holds(mode, followers, posts, THRESHOLDS) == (wanted == {mode.pulled})
