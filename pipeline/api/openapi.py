"""`GET /openapi.json`: the routes, their parameters and their answers."""

from importlib.metadata import version

import orjson
from aiohttp import web

from pipeline.api.audience import MAX_USERS, USUAL_USERS
from pipeline.api.probes import OPEN_PATHS
from pipeline.api.requests import json_body
from pipeline.api.shapes import SHAPES, TEXT, Json, shape
from pipeline.reader.feeds import MAX_ITEMS

routes = web.RouteTableDef()

_ERRORS = {
    "400": "A parameter is not valid. `detail` names it.",
    "401": "The bearer token is missing or wrong.",
    "500": "The request failed. The server's log says why.",
    "503": "A service is down or the server is overloaded. Try again.",
}
_STREAM = (
    "Server-sent events. `post` carries an Item, `removed` carries the post's `id`, "
    "and `reset` says that events were missed and the feed must be read again."
)


@routes.get("/openapi.json")
async def openapi(request: web.Request) -> web.Response:
    return json_body(orjson.dumps(document()))


def document() -> Json:
    return {
        "openapi": "3.1.0",
        "info": {"title": "Fanline", "version": version("fanline"), "summary": "Home feeds over Postgres."},
        "paths": {path: {"get": _guarded(path, operation)} for path, operation in _operations().items()},
        "components": {
            "schemas": SHAPES,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "FANLINE_API_TOKEN"}},
        },
    }


def _operations() -> dict[str, Json]:
    user, post = (_parameter("id", f"The {what}: a 64-bit integer or a UUID.", "path") for what in ("user", "post"))
    cursor = _parameter("cursor", "The previous page's `next_cursor`.")
    fields = _choice("fields", "`ids` leaves out all but `id`, `author_id` and `created_at`.", "all", "ids")
    feed = [
        _limit(20, MAX_ITEMS),
        cursor,
        _parameter("newer_than", "A page's `newest_cursor`. Only what is newer, or arrived late, is returned."),
        fields,
        _choice("order", "`ranked` orders the newest posts by a score.", "newest", "ranked"),
        _parameter("suggest", "Top up a thin feed with popular posts.", schema={"type": "boolean", "default": False}),
    ]
    resume = [
        _parameter("Last-Event-ID", "The id of the last event received.", "header"),
        _parameter("last_event_id", "The same, for a client that cannot set headers. The header wins."),
    ]
    return {
        "/v1/users/{id}/feed": _get("readFeed", "A page of a user's feed.", shape("Page"), [user, *feed]),
        "/v1/users/{id}/feed/stream": _get("streamFeed", _STREAM, TEXT, [user, fields, *resume], "text/event-stream"),
        "/v1/posts/{id}/audience": _get(
            "readAudience",
            "A page of the users whose feeds show a post.",
            shape("Audience"),
            [post, _limit(USUAL_USERS, MAX_USERS), cursor],
        ),
        "/healthz": _get("health", "The process is running.", shape("Status"), []),
        "/readyz": _get("readiness", "The process can serve feeds.", shape("Status"), []),
        "/metrics": _get("metrics", "Metrics for Prometheus.", TEXT, [], "text/plain"),
        "/openapi.json": _get("openapi", "This document.", {"type": "object"}, []),
    }


def _get(name: str, meaning: str, schema: Json, parameters: list[Json], media: str = "application/json") -> Json:
    answer = {"description": meaning, "content": {media: {"schema": schema}}}
    return {"operationId": name, "description": meaning, "parameters": parameters, "responses": {"200": answer}}


def _guarded(path: str, operation: Json) -> Json:
    """The empty requirement stands for a server on loopback without a token."""
    applies = {"400": bool(operation["parameters"]), "401": path not in OPEN_PATHS}
    content = {"application/problem+json": {"schema": shape("Problem")}}
    errors = {
        code: {"description": why, "content": content} for code, why in _ERRORS.items() if applies.get(code, True)
    }
    security: list[Json] = [{"token": []}, {}] if applies["401"] else []
    return operation | {"responses": operation["responses"] | errors, "security": security}


def _parameter(name: str, meaning: str, place: str = "query", schema: Json = TEXT) -> Json:
    return {"name": name, "in": place, "required": place == "path", "description": meaning, "schema": schema}


def _choice(name: str, meaning: str, *choices: str) -> Json:
    return _parameter(name, meaning, schema={"type": "string", "enum": list(choices), "default": choices[0]})


def _limit(usual: int, most: int) -> Json:
    schema = {"type": "integer", "minimum": 1, "maximum": most, "default": usual}
    return _parameter("limit", "The most that a page holds.", schema=schema)
