"""Running an operation for a command: settings in, quiet logs, one event loop."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import uvloop

from pipeline import logs
from pipeline.config.loading import load_settings
from pipeline.config.settings import Settings
from pipeline.errors import FanlineError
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


def run_job(job: Callable[[Backend], Awaitable[T]]) -> T:
    """For long work. Ctrl-C or SIGTERM cancels it, and it may then raise an error that says how to go on."""

    async def interruptible(backend: Backend) -> T:
        try:
            return await _until_signalled(job(backend))
        except asyncio.CancelledError:
            raise FanlineError("interrupted. It is safe to run the command again.") from None

    return run_on_backend(interruptible)


def run_until_stopped(service: Callable[[Settings], Awaitable[None]]) -> None:
    """For a command that only Ctrl-C or SIGTERM ends. It logs as a worker does."""

    async def serve(settings: Settings) -> None:
        logs.configure(settings.log_level)
        with suppress(asyncio.CancelledError):
            await _until_signalled(service(settings))

    run(serve)


async def _until_signalled(work: Awaitable[T]) -> T:
    task = asyncio.ensure_future(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await task
