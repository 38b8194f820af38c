"""A real worker with one method booby-trapped: `python -m tests.support.sabotage HOW CLASS METHOD [STAGE...]`.

With `kill` the worker dies after the method has had its effect, and with `bug` the method always raises.
`raise`, `skip` and `hang` say what happens in its place, for the first object that it is called on.
"""

import asyncio
import os
import pkgutil
import signal
import sys

from tests.support import short_timeouts


async def run_sabotaged(site, how, owner, method, *stages):
    """Returns its exit code and log."""
    worker = site.spawn(how, owner, method, *stages, module=__name__)
    return await worker.exit_code(90), worker.log


async def spawn_sabotaged(site, how, owner, method, *stages):
    return await site.adopt_worker(site.spawn(how, owner, method, *stages, module=__name__))


def _main(how, owner, method, *stages):
    from agents.runtime import consumer

    target = pkgutil.resolve_name(owner)
    original, victims = getattr(target, method), {}

    async def always(self, *args, **kwargs):
        if how == "bug":
            raise ZeroDivisionError("a bug")
        result = await original(self, *args, **kwargs)
        if args[0]:  # it had something to do
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    async def for_the_first(self, *args):
        if self is not victims.setdefault(method, self):
            return await original(self, *args)
        if how == "raise":
            raise ZeroDivisionError("a bug")
        return await asyncio.Event().wait() if how == "hang" else None

    if how in ("kill", "bug"):
        setattr(target, method, always)
        consumer.SESSION_SECONDS = 2  # so that its successor does not wait long
    else:
        setattr(target, method, for_the_first)
    sys.argv[1:] = stages
    short_timeouts.main()


if __name__ == "__main__":
    _main(*sys.argv[1:])
