"""Users take turns in the semaphore and the queue of live feeds."""

import asyncio

from pipeline.reader.live.fairness import FairQueue, FairSemaphore


async def test_users_take_turns_however_much_one_has_queued():
    users, order, slots, queue = [1, 1, 1, 2, 3], [], FairSemaphore(1), FairQueue()

    async def work(user):
        async with slots.slot(user):
            order.append(user)
            await asyncio.sleep(0)

    await asyncio.gather(*map(work, users))
    for user in users:
        queue.put(user, user)
    assert order == [1, 2, 3, 1, 1]
    assert list(queue.drain(lambda user: user != 2)) == [1, 3, 1, 1]
    assert list(queue.drain()) == [2]
