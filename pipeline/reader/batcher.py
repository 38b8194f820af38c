"""Concurrent questions share a round trip. A lone one goes at once, so batches grow only with load."""

import asyncio
from bisect import insort
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from pipeline.errors import BadData

Q = TypeVar("Q")
A = TypeVar("A")

_MAX_QUESTIONS = 32
_TURN = attrgetter("turn")


@dataclass(slots=True)
class _Asked(Generic[Q, A]):
    question: Q
    future: asyncio.Future[A]
    owner: Hashable
    turn: int


class Batcher(Generic[Q, A]):
    """A question never joins a round trip that has begun, so its answer is no older than the question.

    Owners take turns, so that one with many questions waiting delays only their own.
    With `weight`, which gives a question's share of a batch from 0 to 1, heavy questions go in smaller batches.
    """

    def __init__(
        self,
        answer: Callable[[Sequence[Q]], Awaitable[Sequence[A]]],
        at_once: int,
        weight: Callable[[Q], float] | None = None,
    ) -> None:
        self._answer, self._at_once, self._weight = answer, at_once, weight
        self._waiting: list[_Asked[Q, A]] = []
        self._turn = 0  # of the last question sent
        self._last_turns: dict[Hashable, int] = {}  # of the owners who are waiting
        self._senders: set[asyncio.Task[None] | None] = set()
        self._one_is_starting = False

    def ask(self, question: Q, owner: Hashable = None) -> asyncio.Future[A]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[A] = loop.create_future()
        turn = self._last_turns[owner] = self._last_turns.get(owner, self._turn) + 1
        insort(self._waiting, _Asked(question, future, owner, turn), key=_TURN)
        if not self._one_is_starting and len(self._senders) < self._at_once:
            self._one_is_starting = True
            self._senders.add(loop.create_task(self._send_all()))
        return future

    async def _send_all(self) -> None:
        self._one_is_starting = False
        try:
            while self._waiting:
                await self._send(self._take(self._next_size() if len(self._waiting) > 1 else 1))
        finally:
            self._senders.discard(asyncio.current_task())

    def _take(self, size: int) -> list[_Asked[Q, A]]:
        batch, self._waiting = self._waiting[:size], self._waiting[size:]
        for each in batch:
            self._turn = each.turn
            if self._last_turns[each.owner] == each.turn:
                del self._last_turns[each.owner]
        return batch

    def _next_size(self) -> int:
        if self._weight:
            total = 0.0
            for size, each in enumerate(self._waiting[:_MAX_QUESTIONS]):
                total += self._weight(each.question)
                if total > 1:
                    return max(size, 1)
        return _MAX_QUESTIONS

    async def _send(self, batch: list[_Asked[Q, A]]) -> None:
        try:
            answers = await self._answer([each.question for each in batch])
        except Exception as error:
            if not isinstance(error, BadData):  # an outage: those queued behind would each wait it out again
                batch = batch + self._take(len(self._waiting))
            elif len(batch) > 1:  # one reader's row must not fail the others
                for each in batch:
                    await self._send([each])
            for each in batch:
                if not each.future.done():
                    each.future.set_exception(error)
        else:
            for each, answer in zip(batch, answers, strict=True):
                if not each.future.done():
                    each.future.set_result(answer)
