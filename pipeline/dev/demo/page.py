"""The page's server: Fanline's own HTTP routes, the page's files, and the application's actions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from pipeline.api.app import create_app
from pipeline.api.problems import problem
from pipeline.dev.demo import actions
from pipeline.dev.demo.scene import Scene

_HOST = "127.0.0.1"
_OWN_NAMES = (_HOST, "localhost")
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@asynccontextmanager
async def serve_page(scene: Scene) -> AsyncIterator[str]:
    """Yields the page's address, on a free loopback port."""
    app = create_app(scene.reader)
    app.middlewares.insert(0, _own_page_only)
    app[actions.SCENE] = scene
    app.add_routes([*actions.routes, *(web.get(path, _file) for path in _FILES)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.TCPSite(runner, _HOST, 0).start()
        yield f"http://{_HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _file(request: web.Request) -> web.Response:
    name, kind = _FILES[request.path]
    body = (files(__package__) / "static" / name).read_bytes()
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)


@web.middleware
async def _own_page_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any site open in the same browser can send requests to loopback, or point its own name there."""
    host = request.headers.get(hdrs.HOST, "")
    if host.partition(":")[0] not in _OWN_NAMES:
        return problem(403, f"the demo answers only as {' or '.join(_OWN_NAMES)}")
    if request.headers.get(hdrs.ORIGIN) not in (None, f"http://{host}"):
        return problem(403, "the demo takes requests only from its own page")
    return await handler(request)
