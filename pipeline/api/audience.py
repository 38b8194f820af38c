"""`GET /v1/posts/{id}/audience`: everyone whose feed shows a post."""

import orjson
from aiohttp import web

from pipeline.api.requests import READER, whole_number
from pipeline.api.responses import SENDER
from pipeline.domain import cursors
from pipeline.domain.entries import END, EntryCodec
from pipeline.domain.ids import Id
from pipeline.errors import BadInput
from pipeline.reader.budget import PATIENT
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.postgres.store import Queries

USUAL_USERS, MAX_USERS = 1000, 10_000

routes = web.RouteTableDef()


@routes.get("/v1/posts/{id}/audience")
async def audience(request: web.Request) -> web.Response:
    reader = request.app[READER]
    layout = reader.postgres.queries.layout
    post = layout.post_ids.parse_given(request.match_info["id"], "post id")
    limit = whole_number(request, "limit", USUAL_USERS, MAX_USERS)
    places, cursor = EntryCodec(layout.user_ids, timed=False), request.query.get("cursor")
    first = _resumed_at(cursor, places) if cursor else layout.user_ids.lowest
    async with reader.budget.slot(PATIENT, ("audience", post)):
        users, rest = await audience_page(reader.postgres.queries, post, first, limit)
    next_cursor = None if rest is None else cursors.encode(cursors.Span(places.encode(0, rest)))
    body = orjson.dumps({"user_ids": list(map(str, users)), "next_cursor": next_cursor})
    del users  # a client may take long to read the body
    return await request.app[SENDER].send(request, ("audience", post), body)


def _resumed_at(cursor: str, places: EntryCodec) -> Id:
    span = cursors.decode(cursor, places)
    if span.until != END or not span.is_plain:
        raise BadInput("the cursor is from a feed: pass an audience page's cursor back unchanged")
    return places.post_id(span.after)


async def audience_page(queries: Queries, post: Id, first: Id, limit: int) -> tuple[list[Id], Id | None]:
    """Those of the next `limit` followers who may see the post, and the follower to go on from."""
    (found,) = await queries.audiences.deliveries([Range(post, first, queries.layout.user_ids.highest)], limit + 1)
    if not (found and found.followers):
        return [], None
    users, rest = found.followers[:limit], found.followers[limit:]
    (shown,) = await queries.audiences.shown([Range(post, users[0], users[-1])])
    if shown is None or shown.author != found.author:
        return [], None
    hidden = set(shown.hidden_from)
    return [user for user in users if user not in hidden], rest[0] if rest else None
