"""`fanline dlq`: listing dead letters, giving them a second try, and giving up on them."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Literal

import msgspec

from pipeline.errors import FanlineError
from pipeline.ops.dead_letters import WAITING, DeadLetters, Letter, Summary
from pipeline.ops.inline_runner import InlineRecord, InlineRunner
from pipeline.ops.rate_limit import Progress
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.broker import open_broker
from pipeline.topology import STAGES
from schemas.dead_letters import HEADER

Outcome = Literal["redriven", "discarded"]

_MAX_FAILURES_SHOWN = 50


class Listing(msgspec.Struct):
    """`waiting` counts them all, however few are listed."""

    waiting: int
    letters: list[Summary]
    more: bool = False


class Contents(Summary):
    """The record byte for byte, which JSON holds as base64, and its value as text."""

    key_base64: bytes | None
    value_base64: bytes | None
    headers_base64: list[tuple[str, bytes | None]]
    value_text: str | None


class Settling(msgspec.Struct):
    """`chosen` letters were waiting. `failures` gives the reasons, by id, for the first that `failed`."""

    outcome: Outcome
    executed: bool
    chosen: int = 0
    settled: int = 0
    failed: int = 0
    failures: dict[str, str] = {}


async def listing(backend: Backend, *, limit: int, settled_too: bool) -> Listing:
    async with open_broker(backend.settings) as broker:
        letters = DeadLetters(backend, broker)
        report = Listing(await letters.count_waiting(), [])
        async with aclosing(letters.each()) as found:
            async for summary, _ in found:
                if settled_too or summary.state == WAITING:
                    if len(report.letters) == limit:
                        return msgspec.structs.replace(report, more=True)
                    report.letters.append(summary)
        return report


async def contents(backend: Backend, letter_id: str) -> Contents:
    async with (
        open_broker(backend.settings) as broker,
        aclosing(DeadLetters(backend, broker).each([letter_id])) as found,
    ):
        async for summary, record in found:
            headers = [header for header in record.headers if header[0] != HEADER]
            text = None if record.value is None else record.value.decode(errors="backslashreplace")
            return Contents(
                summary.id, summary.at, summary.state, summary.origin, record.key, record.value, headers, text
            )
    raise FanlineError(f"there is no dead letter {letter_id}. Run `fanline dlq list --all`.")


async def settle(backend: Backend, ids: Sequence[str], report: Settling, progress: Progress) -> Settling:
    """Redrive or discard these letters, or all that wait. One that is named may be redriven after a discard.

    A redrive announces, since a dead letter's events were never emitted. So none is redriven twice.
    """
    open_states = (WAITING, "discarded") if ids and report.outcome == "redriven" else (WAITING,)
    runner = InlineRunner(backend.settings, backend.postgres, backend.cache.writes, announce=True)
    async with open_broker(backend.settings) as broker, aclosing(runner):
        letters = DeadLetters(backend, broker)
        total = len(ids) or await letters.count_waiting()
        async with aclosing(letters.each(ids)) as found:
            async for letter in found:
                if letter.summary.state in open_states:
                    report.chosen += 1
                    if report.executed:
                        await _settle_one(letters, runner, letter, report)
                    progress(report.chosen, total)
    return report


async def _settle_one(letters: DeadLetters, runner: InlineRunner, letter: Letter, report: Settling) -> None:
    if report.outcome == "redriven" and (reason := await _redrive(runner, letter)):
        report.failed += 1
        if report.failed <= _MAX_FAILURES_SHOWN:
            report.failures[letter.summary.id] = reason
    else:
        await letters.controls.settle(letter.record.partition, letter.record.offset, report.outcome)
        report.settled += 1


async def _redrive(runner: InlineRunner, letter: Letter) -> str | None:
    """Returns why it failed again, in its own stage or a later one."""
    origin, record = letter.summary.origin, letter.record
    if origin and origin.stage not in STAGES:
        return f"it was rejected by the agent `{origin.stage}`, which is not one of Fanline's stages"
    if origin is None or not runner.reads(origin.topic):
        return "it does not come from a topic that a stage reads"
    again = InlineRecord(origin.topic, record.key, record.value, record.timestamp, (), origin.partition, origin.offset)
    runner.reasons.clear()
    await runner.feed(origin.topic, [again])
    return runner.reasons[0][1] if runner.reasons else None
