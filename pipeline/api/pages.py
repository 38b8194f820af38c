"""The routes that return pages: of a user's feed, and of the users whose feeds show a post."""

import orjson
from aiohttp import web

from pipeline.api.requests import READER, choice, whole_number
from pipeline.api.responses import SENDER
from pipeline.domain import cursors
from pipeline.domain.entries import END, EntryCodec
from pipeline.domain.ids import Id
from pipeline.errors import BadInput
from pipeline.reader.budget import NORMAL_WAIT
from pipeline.reader.feeds import MAX_ITEMS
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.postgres.store import Queries

routes = web.RouteTableDef()

DEFAULT_USERS, MAX_USERS = 1000, 10_000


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


@routes.get("/v1/posts/{id}/audience")
async def audience(request: web.Request) -> web.Response:
    reader = request.app[READER]
    layout = reader.postgres.queries.layout
    post = layout.post_ids.parse_given(request.match_info["id"], "post id")
    limit = whole_number(request, "limit", DEFAULT_USERS, MAX_USERS)
    positions, cursor = EntryCodec(layout.user_ids, timed=False), request.query.get("cursor")
    first = _resumed_at(cursor, positions) if cursor else layout.user_ids.lowest
    async with reader.budget.slot(NORMAL_WAIT, ("audience", post)):
        users, rest = await audience_page(reader.postgres.queries, post, first, limit)
    next_cursor = None if rest is None else cursors.encode(cursors.Span(positions.encode(0, rest)))
    body = orjson.dumps({"user_ids": list(map(str, users)), "next_cursor": next_cursor})
    del users  # a client may take long to read the body
    return await request.app[SENDER].send(request, ("audience", post), body)


def _resumed_at(cursor: str, positions: EntryCodec) -> Id:
    span = cursors.decode(cursor, positions)
    if span.until != END or not span.is_plain:
        raise BadInput("the cursor is from a feed: pass an audience page's cursor back unchanged")
    return positions.post_id(span.after)


async def audience_page(queries: Queries, post: Id, first: Id, limit: int) -> tuple[list[Id], Id | None]:
    """Return those of the next `limit` followers who may see the post, and the follower to go on from."""
    (found,) = await queries.audiences.deliveries([Range(post, first, queries.layout.user_ids.highest)], limit + 1)
    if not (found and found.followers):
        return [], None
    users, rest = found.followers[:limit], found.followers[limit:]
    (shown,) = await queries.audiences.shown([Range(post, users[0], users[-1])])
    if shown is None or shown.author != found.author:
        return [], None
    hidden = set(shown.hidden_from)
    return [user for user in users if user not in hidden], rest[0] if rest else None
