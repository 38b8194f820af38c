"""Sending JSON responses, within a limit on the bytes that wait for clients to read them."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

from aiohttp import web

MAX_UNSENT_BYTES = 32 * 2**20
_MIN_COUNTED_BYTES = 2**16  # the socket's own buffer takes a smaller body
_HEADERS = {"Content-Type": "application/json", "Cache-Control": "no-store"}


def json_body(body: bytes) -> web.Response:
    return web.Response(body=body, headers=_HEADERS)


class Sender:
    """Sends large bodies. Past the limit, it closes the oldest connection of the owner with the most bytes waiting."""

    def __init__(self) -> None:
        self._unsent: dict[asyncio.Transport, tuple[Hashable, int]] = {}  # oldest first

    async def send(self, request: web.Request, owner: Hashable, body: bytes) -> web.Response:
        response, transport = json_body(body), request.transport
        if len(body) < _MIN_COUNTED_BYTES or transport is None:
            return response
        self._make_room(len(body))
        self._unsent[transport] = owner, len(body)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
        finally:
            self._unsent.pop(transport, None)
            response.body = None  # aiohttp keeps the response until the connection's next request
        return response

    def _make_room(self, size: int) -> None:
        by_owner: Counter[Hashable] = Counter()
        for owner, unsent in self._unsent.values():
            by_owner[owner] += unsent
        while self._unsent and by_owner.total() + size > MAX_UNSENT_BYTES:
            ((largest, _),) = by_owner.most_common(1)
            transport = next(each for each, (owner, _) in self._unsent.items() if owner == largest)
            by_owner[largest] -= self._unsent.pop(transport)[1]
            transport.abort()


SENDER = web.AppKey("sender", Sender)
