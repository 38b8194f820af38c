"""What the page asks of the demo's application. Every write is plain SQL on the application's tables."""

from contextlib import suppress

import msgspec
import orjson
from aiohttp import web

from pipeline.api.problems import problem
from pipeline.api.requests import json_body
from pipeline.dev.demo.cast import CELEBRITY, LARGE, RISING, authors_of, strangers_to
from pipeline.dev.demo.scene import Scene
from pipeline.errors import BadInput, FanlineError
from pipeline.ops.wait import wait

SCENE = web.AppKey("scene", Scene)
LONGEST_POST = 2000  # characters

_AUTHORS_LISTED = 2
_BURST = 10  # posts by each large account
_BACKFILL_SECONDS = 3

routes = web.RouteTableDef()


class _NewPost(msgspec.Struct):
    author: str
    body: str


@routes.get("/demo/readers")
async def readers(request: web.Request) -> web.Response:
    """The last of them has never read, so choosing that one builds a feed."""
    scene = request.app[SCENE]
    handles = await scene.app.handles([*scene.cast.active[:6], scene.cast.readers[-1]])
    return _json([{"id": str(user), "handle": handles[user]} for user in sorted(handles)])


@routes.get("/demo/readers/{reader}/accounts")
async def accounts(request: web.Request) -> web.Response:
    scene, reader = request.app[SCENE], await _user(request, request.match_info["reader"])
    authors = [*authors_of(reader)[:_AUTHORS_LISTED], *strangers_to(reader), CELEBRITY, RISING, *LARGE]
    pulled = set(map(str, await scene.reader.postgres.modes.pulled_among(authors)))
    return _json([row | {"pulled": row["id"] in pulled} for row in await scene.app.relations(reader, authors)])


@routes.get("/demo/lanes")
async def lanes(request: web.Request) -> web.Response:
    return _json([lane._asdict() for lane in request.app[SCENE].board.lanes])


@routes.post("/demo/posts")
async def post(request: web.Request) -> web.Response:
    try:
        new = msgspec.json.decode(await request.read(), type=_NewPost)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"send JSON with `author` and `body` as strings: {error}") from None
    if not new.body.strip() or len(new.body) > LONGEST_POST or "\0" in new.body:
        raise BadInput(f"a post takes 1 to {LONGEST_POST:,} characters, and no NUL")
    return _json({"id": str(await request.app[SCENE].app.post(await _user(request, new.author), new.body))})


@routes.delete("/demo/posts/{post}")
async def delete(request: web.Request) -> web.Response:
    scene = request.app[SCENE]
    post = int(scene.reader.postgres.queries.layout.post_ids.parse_given(request.match_info["post"], "post id"))
    return _json({}) if await scene.app.delete(post) else problem(404, f"there is no post {post}")


@routes.post("/demo/burst")
async def burst(request: web.Request) -> web.Response:
    for number, author in enumerate([*LARGE] * _BURST, 1):
        await request.app[SCENE].app.post(author, f"Burst post {number} of {len(LARGE) * _BURST}")
    return _json({})


@routes.put("/demo/readers/{reader}/follows/{author}")
@routes.delete("/demo/readers/{reader}/follows/{author}")
async def follow(request: web.Request) -> web.Response:
    """It waits a little for the backfill, since the page reads the feed again when this answers."""
    scene, (reader, author) = request.app[SCENE], await _pair(request)
    if request.method == "DELETE":
        await scene.app.unfollow([reader], author)
    else:
        await scene.app.follow([reader], author)
        with suppress(FanlineError):
            await wait(scene.reader.settings, _BACKFILL_SECONDS, scene.reader.postgres)
    return _json({})


@routes.put("/demo/readers/{reader}/blocks/{author}")
@routes.delete("/demo/readers/{reader}/blocks/{author}")
async def block(request: web.Request) -> web.Response:
    app = request.app[SCENE].app
    await (app.unblock if request.method == "DELETE" else app.block)(*await _pair(request))
    return _json({})


async def _pair(request: web.Request) -> tuple[int, int]:
    return await _user(request, request.match_info["reader"]), await _user(request, request.match_info["author"])


async def _user(request: web.Request, text: str) -> int:
    scene = request.app[SCENE]
    user = int(scene.reader.postgres.queries.layout.user_ids.parse_given(text, "user id"))
    if not await scene.app.handles([user]):
        raise BadInput(f"there is no user {user}")
    return user


def _json(value: object) -> web.Response:
    return json_body(orjson.dumps(value))
