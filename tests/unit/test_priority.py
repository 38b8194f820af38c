"""How lanes share a process."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.rate_limits import BatchSpacer
from pipeline.priority import UrgentWork, should_hold_back, yield_to_urgent_work


async def work_in_background(urgent, turns, order):
    with urgent.yielding():
        for _ in range(turns):
            await yield_to_urgent_work()
            order.append("background")


async def test_a_background_lane_waits_for_an_urgent_one():
    urgent, order = UrgentWork(), []
    with urgent.running():
        background = asyncio.ensure_future(work_in_background(urgent, 1, order))
        for _ in range(3):
            await asyncio.sleep(0)
            order.append("urgent")
    await background
    assert order == ["urgent"] * 3 + ["background"]


async def test_an_urgent_lane_that_never_rests_starves_no_other():
    urgent, order = UrgentWork(), []
    with urgent.running():
        await asyncio.wait_for(work_in_background(urgent, 100, order), 30)
    assert len(order) == 100


def test_only_a_background_lane_holds_back_and_only_while_posts_flow(monkeypatch):
    monkeypatch.setattr("pipeline.priority._RECENT_SECONDS", 10)
    urgent = UrgentWork()
    with urgent.yielding():
        assert not should_hold_back()
    with urgent.running():
        assert not should_hold_back()
        with urgent.yielding():
            assert should_hold_back()


@given(st.lists(st.floats(0, 0.1), min_size=1, max_size=200))
def test_small_batches_keep_to_the_pace(gaps):
    pace, now = BatchSpacer(20), 1000.0
    for gap in gaps:
        now += gap
        pause = pace.pause_after(1, 500, now)
        assert 0 <= pause <= 0.05 + 1e-9
        now += pause
    assert len(gaps) <= (now - 1000) * 20 + 8 + 1e-6


def test_a_quiet_lane_and_a_full_one_never_wait():
    quiet, full = BatchSpacer(20), BatchSpacer(20)
    assert {quiet.pause_after(1, 500, 1000 + n / 10) for n in range(100)} == {0}
    assert {full.pause_after(500, 500, 1000) for _ in range(100)} == {0}
