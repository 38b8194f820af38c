"""Running the HTTP server on several processes. The kernel spreads connections over their sockets."""

import asyncio
import multiprocessing
import os
import signal
import socket
import tempfile
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import structlog
import uvloop
from prometheus_client.multiprocess import mark_process_dead

from pipeline import logs
from pipeline.api import server
from pipeline.api.probes import SHARED_METRICS
from pipeline.config.loading import load_settings
from pipeline.errors import exit_on_error

Address = tuple[socket.AddressFamily, tuple[str, int]]


def supervise(bound: socket.socket, count: int) -> int:
    """Keep `count` server processes running, and return the exit status.

    A process that is stopped or killed is replaced. One that fails ends them all, with its own status.
    """
    address: Address = (bound.family, bound.getsockname())
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    children: list[BaseProcess] = []
    with tempfile.TemporaryDirectory(prefix="fanline-metrics-") as folder:
        os.environ[SHARED_METRICS] = folder
        try:
            with suppress(KeyboardInterrupt):
                return _keep_running(children, address, count)
            return 0
        finally:
            for child in children:
                child.terminate()
            for child in children:
                child.join()


def _keep_running(children: list[BaseProcess], address: Address, count: int) -> int:
    while True:
        while len(children) < count:
            child = multiprocessing.get_context("spawn").Process(target=_serve, args=(address,))
            child.start()
            children.append(child)
        ended = wait([child.sentinel for child in children])
        for gone in [child for child in children if child.sentinel in ended]:
            gone.join()
            if gone.exitcode is not None and gone.exitcode > 0:
                return gone.exitcode
            structlog.get_logger().warning("replacing a reader process", pid=gone.pid)
            mark_process_dead(gone.pid)  # type: ignore[no-untyped-call]
            children.remove(gone)


def _serve(address: Address) -> None:
    async def until_orphaned() -> None:
        if parent := multiprocessing.parent_process():
            loop = asyncio.get_running_loop()

            def stop() -> None:
                loop.remove_reader(parent.sentinel)
                signal.raise_signal(signal.SIGTERM)

            loop.add_reader(parent.sentinel, stop)
        await server.serve(settings, listener)

    with exit_on_error(), socket.socket(address[0]) as listener:
        settings = load_settings()
        logs.configure(settings.log_level)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        listener.bind(address[1])
        uvloop.run(until_orphaned())
