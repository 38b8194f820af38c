"""A TCP proxy that stands for an address which can be moved to another server."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Proxy:
    def __init__(self, target):
        self.target, self.port, self._writers = target, None, set()

    def move(self, target):
        """Break every connection, and lead new ones to this (host, port)."""
        self.target = target
        for writer in self._writers:
            writer.transport.abort()

    async def serve(self, reader, writer):
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(*self.target)
            self._writers |= {writer, far_writer}
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        writer.close()


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def proxy_to(target, host="127.0.0.1"):
    proxy = Proxy(target)
    server = await asyncio.start_server(proxy.serve, host, 0)
    proxy.port = server.sockets[0].getsockname()[1]
    try:
        yield proxy
    finally:
        server.close()
        proxy.move(target)
