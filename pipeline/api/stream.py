"""`GET /v1/users/{id}/feed/stream`: a live feed as server-sent events."""

import asyncio
import resource
from contextlib import suppress

import structlog
from aiohttp import web

from pipeline import metrics
from pipeline.api.problems import problem
from pipeline.api.requests import READER, choice
from pipeline.errors import FanlineError
from pipeline.live import marks
from pipeline.live.hub import Hub, NoEvents
from pipeline.live.stream import Stream, Update

HUB = web.AppKey("hub", Hub)
ROOM = web.AppKey("room", asyncio.Semaphore)

KEEP_ALIVE_SECONDS = 15.0
WRITE_SECONDS = 30.0
MOST_STREAMS = 20_000
_SPARE_FILES = 512  # for pages and the services
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def add_streams(app: web.Application) -> None:
    """Raises the process's limit on open files, as far as it may."""
    soft, hard = (each % 2**63 for each in resource.getrlimit(resource.RLIMIT_NOFILE))  # no limit is -1
    if soft < (files := min(hard, 2 * MOST_STREAMS)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    app[ROOM] = asyncio.Semaphore(min(MOST_STREAMS, max(files // 2, files - _SPARE_FILES)))
    app[HUB] = Hub(app[READER])
    app.router.add_get("/v1/users/{id}/feed/stream", _stream, allow_head=False)
    app.on_shutdown.append(lambda app: app[HUB].close())


async def _stream(request: web.Request) -> web.StreamResponse:
    app = request.app
    user = app[READER].backend.layout.user_ids.parse_given(request.match_info["id"], "user id")
    ids_only = choice(request, "fields", "all", "ids") == "ids"
    last = request.headers.get("Last-Event-ID") or request.query.get("last_event_id")
    since = marks.decode(last) if last else None
    if app[ROOM].locked():
        return problem(503, "this server holds all the live feeds it can. Try again.", {"Retry-After": "5"})
    response = web.StreamResponse(headers=_HEADERS)
    try:
        async with app[ROOM], app[HUB].open(user, since, ids_only=ids_only) as (stream, whole):
            with suppress(ConnectionError):
                await response.prepare(request)
                await _until_ended(app[HUB], stream, response, whole)
    except NoEvents as error:
        return problem(503, str(error), {"Retry-After": "5"})
    if request.transport and request.transport.get_write_buffer_size():
        request.transport.abort()  # closing would wait for the client to read
    return response


async def _until_ended(hub: Hub, stream: Stream, response: web.StreamResponse, whole: bool) -> None:
    try:
        async with asyncio.timeout(0 if stream.ended else None) as life:
            stream.on_end = lambda: life.reschedule(0)
            reset = "" if whole else _frame(Update("reset", "{}", stream.mark))
            await _write(response, f"retry: 1000\n{reset}{_keep_alive(stream)}")
            await _relay(hub, stream, response)
    except TimeoutError:
        if not stream.ended:
            metrics.STREAMS_DROPPED.inc()
    except FanlineError as error:
        structlog.get_logger().error("a live feed failed", error=str(error))
    finally:
        stream.ended = True


async def _relay(hub: Hub, stream: Stream, response: web.StreamResponse) -> None:
    clock = asyncio.get_running_loop().time
    due = clock() + KEEP_ALIVE_SECONDS
    while True:
        text = "".join(map(_frame, await stream.take())) if stream.waiting else ""
        if not (text or stream.waiting):
            hub.rest(stream)
            if clock() < due:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await stream.wake.wait()
                continue
        if text or clock() >= due:
            await _write(response, text or _keep_alive(stream))
            due = clock() + KEEP_ALIVE_SECONDS


async def _write(response: web.StreamResponse, text: str) -> None:
    async with asyncio.timeout(WRITE_SECONDS):
        await response.write(text.encode())


def _frame(update: Update) -> str:
    """A `json` column can hold line breaks, though only between its tokens."""
    data = update.data.replace("\n", " ").replace("\r", " ")
    return f"id: {marks.encode(update.mark)}\nevent: {update.name}\ndata: {data}\n\n"


def _keep_alive(stream: Stream) -> str:
    """Its id moves a quiet client along, so that it never has far to resume."""
    return f": keep-alive\nid: {marks.encode(stream.mark)}\n\n"
