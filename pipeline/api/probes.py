"""`/healthz`, `/readyz` and `/metrics`, for readers and workers alike."""

import errno
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.multiprocess import MultiProcessCollector

from pipeline import metrics
from pipeline.api.problems import as_problems, problem
from pipeline.errors import FanlineError

Problems = Callable[[], Awaitable[list[str]]]

OPEN_PATHS = ("/healthz", "/readyz")
SHARED_METRICS = "PROMETHEUS_MULTIPROC_DIR"
_PORTS_TRIED = 100


def add_probes(app: web.Application, problems: Problems) -> None:
    async def health(request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readiness(request: web.Request) -> web.Response:
        found = await problems()
        return problem(503, "; ".join(found)) if found else await health(request)

    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", readiness)
    app.router.add_get("/metrics", make_aiohttp_handler(_registry()))


def _registry() -> CollectorRegistry:
    """Return the metrics to serve. Under `serve --processes`, whichever process is asked answers for all."""
    if SHARED_METRICS not in os.environ:
        return metrics.REGISTRY
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry


@asynccontextmanager
async def serve_probes(host: str, port: int, problems: Problems, *, tries: int = _PORTS_TRIED) -> AsyncIterator[None]:
    """Serve the probes on the first free port from `port` up, so that workers on one host can share settings."""
    app = web.Application(middlewares=[as_problems])
    add_probes(app, problems)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await _listen(runner, host, range(port, min(port + tries, 65536)))
        structlog.get_logger().info("serving probes", host=host, port=runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, ports: range) -> None:
    for port in ports:
        site = web.TCPSite(runner, host, port)
        try:
            return await site.start()
        except OSError as error:
            await site.stop()
            if error.errno != errno.EADDRINUSE:
                raise FanlineError(
                    f"cannot listen on {host}:{port}: {error.strerror}. Choose another address."
                ) from None
    raise FanlineError(f"cannot listen on {host}:{ports[0]}: it is in use. Choose another port.")
