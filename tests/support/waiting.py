import asyncio
import inspect
import re
import time

import pytest

from pipeline.errors import FanlineError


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


async def assert_wait_fails(site, reason, timeout=2):
    """`wait` names the step that its time ran out in, so it gets longer until it has come as far as `reason`."""
    for doublings in range(5):
        with pytest.raises(FanlineError) as failure:
            await site.wait(timeout * 2**doublings)
        if re.search(reason, str(failure.value)):
            return
    raise failure.value
