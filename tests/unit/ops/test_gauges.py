"""How long the pipeline has until it counts as late."""

import pytest

from pipeline.ops.gauges import _time_until_late
from pipeline.ops.status import LaneStatus, Service, Status


@pytest.mark.parametrize(
    ("ages", "heartbeat", "left"),
    [({}, 1, 29), ({}, 45, -15), ({"deliver": 40}, 1, -10), ({"bulk": 290}, 1, 10), ({"imports": 9999}, 1, 29)],
)
def test_the_pipeline_is_late_when_the_first_age_limit_is_passed(ages, heartbeat, left):
    lanes = [LaneStatus(stage, ages.get(stage, 0), paused=True) for stage in ("deliver", "bulk", "imports")]
    assert _time_until_late(Status(lanes, [Service("kafka", True)], heartbeat_age_seconds=heartbeat)) == left
