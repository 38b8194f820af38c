import pytest

from pipeline.ops.status import LaneStatus, Service, SlotStatus, Status, problems_in


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({}, None),
        ({"heartbeat_age_seconds": 31}, "Debezium is 31.0 s behind"),
        ({"heartbeat_age_seconds": None}, "no heartbeat"),
        ({"slot": SlotStatus(False, False, None), "capture_fault": "the slot is gone", "gap": "x"}, "slot is gone"),
        ({"gap": "Postgres restarted"}, "stale: Postgres restarted"),
        ({"slot": SlotStatus(True, True, 2 << 30)}, "GiB of WAL"),
        ({"lanes": [LaneStatus("deliver", 61, 1, 1, False)]}, "`deliver` is 61.0 s behind"),
        ({"lanes": [LaneStatus("deliver", 1, 10**6, 1, False), LaneStatus("bulk", 61, 1, 1, False)]}, None),
        ({"lanes": [LaneStatus("deliver", 0, 0, 1, False), LaneStatus("bulk", 0, 0, 0, False)]}, "worker bulk`"),
    ],
)
def test_what_counts_as_a_problem(fault, problem):
    healthy = {"lanes": [], "services": [Service("kafka", True)], "heartbeat_age_seconds": 1}
    found = problems_in(Status(**healthy | fault))
    assert [problem in each for each in found] == ([True] if problem else [])
