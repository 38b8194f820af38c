"""The HTTP application over a `FeedReader`."""

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from pipeline.api import audience, feed, openapi
from pipeline.api.probes import OPEN_PATHS, add_probes
from pipeline.api.problems import as_problems, problem
from pipeline.api.requests import READER
from pipeline.api.responses import SENDER, Sender
from pipeline.api.spelling import check_spelling
from pipeline.api.stream import add_streams
from pipeline.config.settings import Settings
from pipeline.errors import FanlineError
from pipeline.reader import FeedReader

_WAITING = "the reader is waiting for Postgres or for `fanline init`. The server's log says which."


def create_app(reader: FeedReader) -> web.Application:
    app = web.Application(middlewares=[*_guards(reader.settings), check_spelling()])
    app[READER], app[SENDER] = reader, Sender()
    app.add_routes([*feed.routes, *audience.routes, *openapi.routes])
    add_streams(app)

    async def problems() -> list[str]:
        """Redis is not needed to be ready: without it, reads come from SQL."""
        try:
            await reader.postgres.state.read()
        except FanlineError:
            return ["Postgres is unavailable, or was set up with other rules. Run `fanline doctor`."]
        return []

    add_probes(app, problems)
    return app


def create_waiting_app(settings: Settings) -> web.Application:
    """Alive but not ready, so that a supervisor does not restart a process that only waits."""

    async def problems() -> list[str]:
        return [_WAITING]

    async def refuse(request: web.Request) -> web.Response:
        return problem(503, _WAITING, {"Retry-After": "1"})

    app = web.Application(middlewares=_guards(settings))
    add_probes(app, problems)
    app.router.add_get("/{path:.*}", refuse)
    return app


def _guards(settings: Settings) -> list[Middleware]:
    token = settings.api_token
    return [as_problems, _bearer(token.get_secret_value())] if token else [as_problems]


def _bearer(token: str) -> Middleware:
    expected = token.encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        allowed = scheme.lower() == "bearer" and hmac.compare_digest(given.encode(errors="replace"), expected)
        if allowed or request.path in OPEN_PATHS:
            return await handler(request)
        return problem(401, "send the API token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})

    return check
