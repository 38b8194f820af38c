"""The report of `fanline status`, and which of its figures are problems. None means "could not be measured"."""

from collections.abc import Iterator

import msgspec

from pipeline.domain.times import duration
from pipeline.topology import STAGES

OLDEST_HEARTBEAT = 30  # seconds
MAX_WAL = 1 << 30


class Service(msgspec.Struct):
    name: str
    up: bool
    error: str | None = None


class LaneStatus(msgspec.Struct):
    stage: str
    oldest_age_seconds: float | None = None
    backlog: int | None = None
    workers: int | None = None
    paused: bool | None = None


class SlotStatus(msgspec.Struct):
    usable: bool
    active: bool
    held_bytes: int | None


class Status(msgspec.Struct):
    lanes: list[LaneStatus]
    services: list[Service] = []
    connector: str | None = None
    connector_error: str | None = None
    heartbeat_age_seconds: float | None = None
    slot: SlotStatus | None = None
    capture_fault: str | None = None
    gap: str | None = None
    pulled_authors: int | None = None
    pinned_authors: int | None = None
    dead_letters: int | None = None
    epoch: int | None = None
    epoch_reason: str | None = None
    mapping_problems: list[str] = []
    problems: list[str] = []

    def has_measured(self, name: str) -> bool:
        return any(service.name == name and service.error is None for service in self.services)


def problems_in(status: Status) -> list[str]:
    """Causes before their effects. Each says what to run next."""
    found = [
        str(service.error) if service.up else f"{service.name} is down ({service.error}). Run `fanline doctor`."
        for service in status.services
        if service.error
    ]
    found += [*_capture_problems(status), *status.mapping_problems, *_lane_problems(status.lanes)]
    if status.dead_letters:
        found.append(f"Dead letters are waiting: {status.dead_letters:,}. Run `fanline dlq list`.")
    return found


def _capture_problems(status: Status) -> Iterator[str]:
    slot, age = status.slot, status.heartbeat_age_seconds
    if fault := status.capture_fault:
        yield f"Capture is broken: {fault}."
    if status.connector not in (None, "RUNNING"):
        why = f" ({status.connector_error})" if status.connector_error else ""
        yield f"The connector is {status.connector}{why}, so no change reaches the feeds. Run `fanline init`."
    if status.gap and not fault:
        yield f"Capture has a gap, so pages are stale: {status.gap}. If that lasts, run `fanline init`."
    if slot and slot.usable and not slot.active:
        yield "Debezium is not reading the replication slot. Check Kafka Connect, then run `fanline init`."
    if slot and (slot.held_bytes or 0) > MAX_WAL:
        yield f"The replication slot holds over {MAX_WAL >> 30} GiB of WAL. Run `fanline doctor`."
    if status.has_measured("kafka") and (age is None or age > OLDEST_HEARTBEAT):
        seen = "has delivered no heartbeat" if age is None else f"is {duration(age)} behind, by its newest heartbeat"
        yield f"Debezium {seen}, so empty lanes prove nothing. Run `fanline doctor`."


def _lane_problems(lanes: list[LaneStatus]) -> Iterator[str]:
    if idle := [lane.stage for lane in lanes if lane.workers == 0]:
        stages = "" if len(idle) == len(lanes) else f" {' '.join(idle)}"
        yield f"No worker runs {', '.join(idle) if stages else 'any stage'}. Run `fanline worker{stages}`."
    paused = {lane.stage for lane in lanes if lane.paused}
    for lane in lanes:
        age = lane.oldest_age_seconds or 0
        if lane.paused:
            if STAGES[lane.stage].runs_with not in paused:
                yield f"`{lane.stage}` is paused. Run `fanline resume {lane.stage}`."
        elif lane.workers and age > STAGES[lane.stage].age_limit:
            yield (
                f"`{lane.stage}` is {duration(age)} behind. Read its workers' logs, "
                f"or add one: `fanline worker {lane.stage}`."
            )
