"""Running a stage over records. A bad record is set aside, an outage is waited out, and a bug is raised."""

from collections.abc import Sequence
from typing import Any

import structlog

from pipeline import metrics
from pipeline.errors import BadData, BadInput, FanlineError
from pipeline.patience import patiently
from pipeline.precedence import RECORDS_A_TURN, give_way
from pipeline.stages.stage import Stage
from pipeline.stores.kafka.client import Record
from schemas.dead_letters import Origin, dead_letter
from schemas.errors import BadRecord, NewerFormat

Rejected = list[tuple[Record, str]]


async def process(stage: Stage[Any], records: Sequence[Record]) -> None:
    """When this returns, the records' offsets may be committed."""
    first = records[0]
    with structlog.contextvars.bound_contextvars(
        stage=stage.name, topic=first.topic, partition=first.partition, offset=first.offset
    ):
        if rejected := await attempt(stage, records):
            await patiently(lambda: _bury(stage, rejected))
    metrics.RECORDS.labels(stage.name).inc(len(records))


async def attempt(stage: Stage[Any], records: Sequence[Record]) -> Rejected:
    """Handle every record that can be handled, and return the rest with the reasons."""
    decoded, rejected = [], []
    for number, record in enumerate(records):
        if number % RECORDS_A_TURN == 0:
            await give_way()
        try:
            decoded.append((record, stage.decode(record)))
        except (BadRecord, BadInput) as error:
            rejected.append((record, str(error)))
        except NewerFormat as error:
            place = f"{record.topic} partition {record.partition} offset {record.offset}"
            raise FanlineError(f"{place}: {error}. Upgrade this worker.") from None
    return rejected + (await _handle(stage, decoded) if decoded else [])


async def _handle(stage: Stage[Any], decoded: list[tuple[Record, Any]]) -> Rejected:
    """If a rule cannot be evaluated on some row, halve the batch until its record stands alone."""
    items = [item for _, item in decoded]
    try:
        await patiently(lambda: stage.handle(items), lambda: metrics.OUTAGE_RETRIES.labels(stage.name).inc())
    except BadData as error:
        if len(decoded) == 1:
            return [(decoded[0][0], str(error))]
        half = len(decoded) // 2
        return await _handle(stage, decoded[:half]) + await _handle(stage, decoded[half:])
    return []


async def _bury(stage: Stage[Any], rejected: Rejected) -> None:
    letters = []
    for record, reason in rejected:
        place: dict[str, Any] = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
        structlog.get_logger().error("dead letter", reason=reason, **place)
        origin = Origin(stage=stage.name, reason=reason, **place)
        letters.append(dead_letter(origin, record.key, record.value, record.headers or ()))
    await stage.backend.ledger.raise_epoch("a record was dead-lettered")
    await stage.out.send(letters)
    metrics.DEAD_LETTERS.labels(stage.name).inc(len(letters))
