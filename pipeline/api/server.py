"""Running the HTTP reader until it is told to stop."""

import asyncio
import ipaddress
import signal
import socket
from contextlib import AsyncExitStack, suppress
from functools import cache

import structlog
from aiohttp import web

from pipeline.api.app import create_app
from pipeline.errors import FanlineError, UsageError
from pipeline.heap import settle_heap
from pipeline.patience import patiently
from pipeline.reader import FeedReader
from pipeline.settings import Settings

_BACKLOG = 4096
_DRAIN_SECONDS = 5


def bind(settings: Settings, host: str, port: int) -> socket.socket:
    """The socket takes connections only once the reader is ready."""
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--host {host!r} is not an address of this machine: {error}") from None
    family, _, _, _, address = min(found)  # IPv4 first
    if settings.api_token is None and not ipaddress.ip_address(address[0]).is_loopback:
        raise UsageError(f"anyone who reaches {address[0]} could read every feed. Set FANLINE_API_TOKEN.")
    listener = socket.socket(family)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise FanlineError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    return listener


async def serve(settings: Settings, listener: socket.socket) -> None:
    """Only the first signal counts: one to the whole group comes again from the supervisor, during the drain."""
    serving = asyncio.ensure_future(_serve(settings, listener))
    stop_once = cache(serving.cancel)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop_once)
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(settings: Settings, listener: socket.socket) -> None:
    async with AsyncExitStack() as stack:
        reader = await patiently(lambda: stack.enter_async_context(FeedReader(settings)))
        runner = web.AppRunner(create_app(reader), access_log=None, shutdown_timeout=_DRAIN_SECONDS)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        site = web.SockSite(runner, listener, backlog=_BACKLOG)
        settle_heap()
        await site.start()
        structlog.get_logger().info("serving feeds", url=site.name)
        await asyncio.Future()
