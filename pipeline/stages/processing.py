"""Running a stage over records. A bad record is set aside, an outage is waited out, and a bug is raised."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import structlog

from pipeline import metrics
from pipeline.errors import BadData, BadInput, FanlineError, InternalError
from pipeline.priority import RECORDS_PER_TURN, yield_to_urgent_work
from pipeline.retry import retry_outages
from pipeline.stages.stage import Stage
from pipeline.stores.backend import Backend, checked_fragments
from pipeline.stores.kafka.client import Record
from pipeline.stores.postgres.errors import SchemaMismatch
from schemas.dead_letters import Origin, dead_letter
from schemas.errors import BadRecord, NewerFormat

T = TypeVar("T")
_MAX_MISMATCHES = 8  # about five seconds of retries

Rejected = list[tuple[Record, str]]


async def process(stage: Stage[Any], records: Sequence[Record]) -> None:
    """When this returns, the records' offsets may be committed."""
    first = records[0]
    with structlog.contextvars.bound_contextvars(
        stage=stage.name, topic=first.topic, partition=first.partition, offset=first.offset
    ):
        if rejected := await attempt(stage, records):
            await retry_outages(lambda: _bury(stage, rejected))
    metrics.RECORDS.labels(stage.name).inc(len(records))


async def attempt(stage: Stage[Any], records: Sequence[Record]) -> Rejected:
    """Handle every record that can be handled, and return the rest with the reasons."""
    decoded, rejected = [], []
    for number, record in enumerate(records):
        if number % RECORDS_PER_TURN == 0:
            await yield_to_urgent_work()
        try:
            decoded.append((record, stage.decode(record)))
        except (BadRecord, BadInput) as error:
            rejected.append((record, str(error)))
        except NewerFormat as error:
            place = f"{record.topic} partition {record.partition} offset {record.offset}"
            raise FanlineError(f"{place}: {error}. Upgrade this worker.") from None
    return rejected + (await _handle(stage, decoded) if decoded else [])


async def retry(stage: Stage[Any], work: Callable[[], Awaitable[T]]) -> T:
    """Run `work` until no service is down or refusing.

    A statement that does not fit the tables is retried too, since a migration may be under way. If it keeps failing
    although the mapping fits them, it is our own bug.
    """
    backend, mismatches = stage.backend, 0

    async def once() -> T:
        nonlocal mismatches
        try:
            return await work()
        except SchemaMismatch as error:
            mismatches = mismatches + 1 if await _fits_the_tables(backend) else 0
            if mismatches > _MAX_MISMATCHES:
                advice = "The mapping fits the tables, so this is a bug in Fanline, unless its own schema was altered"
                raise InternalError(f"{error}. {advice}.", "postgres") from error
            raise

    return await retry_outages(once, lambda: metrics.OUTAGE_RETRIES.labels(stage.name).inc())


async def _fits_the_tables(backend: Backend) -> bool:
    try:
        current = await checked_fragments(backend.db, backend.settings)
    except FanlineError:
        return False
    return current.layout.relations == backend.layout.relations


async def _handle(stage: Stage[Any], decoded: list[tuple[Record, Any]]) -> Rejected:
    """If Postgres rejects a value from some record, halve the batch until its record stands alone."""
    items = [item for _, item in decoded]
    try:
        await retry(stage, lambda: stage.handle(items))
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
