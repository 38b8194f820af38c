"""Concurrent questions share a round trip. A lone one goes at once, so batches grow only with load."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from pipeline.errors import BadData

Q = TypeVar("Q")
A = TypeVar("A")

_MAX_QUESTIONS = 32


class Batcher(Generic[Q, A]):
    """A question never joins a round trip that has begun, so its answer is no older than the question.

    With `weight`, which gives a question's share of a batch from 0 to 1, heavy questions go in smaller batches.
    """

    def __init__(
        self,
        answer: Callable[[Sequence[Q]], Awaitable[Sequence[A]]],
        at_once: int,
        weight: Callable[[Q], float] | None = None,
    ) -> None:
        self._answer, self._at_once, self._weight = answer, at_once, weight
        self._waiting: list[tuple[Q, asyncio.Future[A]]] = []
        self._senders: set[asyncio.Task[None] | None] = set()
        self._one_is_starting = False

    def ask(self, question: Q) -> asyncio.Future[A]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[A] = loop.create_future()
        self._waiting.append((question, future))
        if not self._one_is_starting and len(self._senders) < self._at_once:
            self._one_is_starting = True
            self._senders.add(loop.create_task(self._send_all()))
        return future

    async def _send_all(self) -> None:
        self._one_is_starting = False
        try:
            while self._waiting:
                size = self._next_size() if len(self._waiting) > 1 else 1
                batch, self._waiting = self._waiting[:size], self._waiting[size:]
                await self._send(batch)
        finally:
            self._senders.discard(asyncio.current_task())

    def _next_size(self) -> int:
        if self._weight:
            total = 0.0
            for size, (question, _) in enumerate(self._waiting[:_MAX_QUESTIONS]):
                total += self._weight(question)
                if total > 1:
                    return max(size, 1)
        return _MAX_QUESTIONS

    async def _send(self, batch: list[tuple[Q, asyncio.Future[A]]]) -> None:
        try:
            answers = await self._answer([question for question, _ in batch])
        except Exception as error:
            if not isinstance(error, BadData):  # an outage: those queued behind would each wait it out again
                batch, self._waiting = batch + self._waiting, []
            elif len(batch) > 1:  # one reader's row must not fail the others
                for each in batch:
                    await self._send([each])
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                if not future.done():
                    future.set_result(answer)
