"""The limits on statements and memory are shared fairly."""

import asyncio

import pytest

from pipeline.errors import Overloaded, Unavailable
from pipeline.reader.budget import NORMAL_WAIT, SHORT_WAIT, Budget, ByteBudget


async def test_a_free_slot_goes_to_the_owner_who_has_used_the_least():
    budget, served = Budget(1), []

    async def use(owner):
        async with budget.slot(NORMAL_WAIT, owner):
            served.append(owner)

    async with budget.slot(NORMAL_WAIT, "heavy"):
        waiting = asyncio.gather(use("heavy"), use("heavy"), use("light"))
        with pytest.raises(Unavailable) as refusal:
            async with budget.slot(SHORT_WAIT, "impatient"):
                served.append("impatient")
    await waiting
    assert served == ["light", "heavy", "heavy"] and refusal.value.service == "postgres"


def test_one_owner_cannot_hold_all_the_memory_for_waiting_reads():
    memory, large = ByteBudget(), 9 * 2**20
    with memory.reserve("heavy", large):
        with pytest.raises(Overloaded), memory.reserve("heavy", large):
            pass
        with memory.reserve("other", large), memory.reserve("heavy", 1000):
            pass
    with memory.reserve("heavy", large):
        pass
