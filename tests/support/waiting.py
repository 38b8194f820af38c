import asyncio
import inspect
import time


async def eventually(check, timeout=30, every=0.05):
    """Return the first truthy result of `check`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        result = check()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await asyncio.sleep(every)
