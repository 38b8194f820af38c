"""Running an operation for a command: settings in, quiet logs, one event loop."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import uvloop

from pipeline import logs
from pipeline.config import load_settings
from pipeline.settings import Settings
from pipeline.stores.backend import Backend

T = TypeVar("T")


def run(operation: Callable[[Settings], Awaitable[T]]) -> T:
    settings = load_settings()
    logs.configure("debug" if settings.log_level == "debug" else "warning")
    if settings.log_level != "debug":
        logging.disable()  # libraries log what they then raise, and the command reports that once

    async def main() -> T:
        return await operation(settings)

    return uvloop.run(main())


def run_on_backend(operation: Callable[[Backend], Awaitable[T]]) -> T:
    async def opened(settings: Settings) -> T:
        backend = await Backend.open(settings)
        try:
            return await operation(backend)
        finally:
            await backend.close()

    return run(opened)
