"""`GET /v1/users/{id}/feed`."""

from aiohttp import web

from pipeline.api.requests import READER, choice, whole_number
from pipeline.api.responses import SENDER
from pipeline.reader.feeds import MAX_ITEMS

routes = web.RouteTableDef()


@routes.get("/v1/users/{id}/feed")
async def feed(request: web.Request) -> web.Response:
    page = await request.app[READER].read(
        request.match_info["id"],
        limit=whole_number(request, "limit", 20, MAX_ITEMS),
        cursor=request.query.get("cursor") or None,
        newer_than=request.query.get("newer_than") or None,
        ids_only=choice(request, "fields", "all", "ids") == "ids",
        order="ranked" if choice(request, "order", "newest", "ranked") == "ranked" else "newest",
        suggest=choice(request, "suggest", "false", "true") == "true",
    )
    body = page.to_json()
    del page  # a client may take long to read the body
    return await request.app[SENDER].send(request, request.match_info["id"], body)
