"""A real worker with one method booby-trapped: `python -m tests.drills.sabotage HOW CLASS METHOD [STAGE...]`."""

import os
import pkgutil
import signal
import sys

from tests.support.processes import Process


async def run_sabotaged(site, how, owner, method, *stages):
    """Returns its exit code and log. `how` is `kill` (after the method has had its effect) or `bug` (instead)."""
    log = site.folder / f"{how}-{method}.log"
    worker = Process(site.variables, log, how, owner, method, *stages, module=__name__)
    site.processes.append(worker)
    return await worker.exit_code(90), worker.log


def _main(how, owner, method, *stages):
    from agents import __main__, member

    target = pkgutil.resolve_name(owner)
    original = getattr(target, method)

    async def trapped(self, *args, **kwargs):
        if how == "bug":
            raise ZeroDivisionError("a bug")
        result = await original(self, *args, **kwargs)
        if args[0]:  # it had something to do
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(target, method, trapped)
    member.SESSION_SECONDS = 2  # so that its successor does not wait long
    sys.argv[1:] = stages
    __main__.main()


if __name__ == "__main__":
    _main(*sys.argv[1:])
