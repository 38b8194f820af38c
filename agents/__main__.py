"""`python -P -m agents [STAGE...]`, which is what `fanline worker` becomes."""

import sys

import uvloop

from agents.worker import Worker
from pipeline import logs
from pipeline.config import load_settings
from pipeline.errors import exit_on_error


async def _work() -> None:
    settings = load_settings()
    logs.configure(settings.log_level)
    await Worker(settings, sys.argv[1:]).run()


if __name__ == "__main__":
    with exit_on_error():
        uvloop.run(_work())
