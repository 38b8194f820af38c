"""A minimal keep-alive HTTP client. It shares the cores with the server, so it must cost little."""

import asyncio
from urllib.parse import urlsplit


class Client(asyncio.Protocol):
    @classmethod
    async def to(cls, url):
        place = urlsplit(url)
        return (await asyncio.get_running_loop().create_connection(cls, place.hostname, place.port))[1]

    def connection_made(self, transport):
        self._transport, self._received = transport, b""

    def get(self, path):
        """Send a request, and return a future for the body. Any status but 200 is an error."""
        self._answer = asyncio.get_running_loop().create_future()
        self._transport.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        return self._answer

    def data_received(self, data):
        self._received += data
        head, _, body = self._received.partition(b"\r\n\r\n")
        length = head.partition(b"Content-Length: ")[2].partition(b"\r\n")[0]
        if body and len(body) >= int(length):
            self._received = b""
            if self._answer.cancelled():
                return
            if head.startswith(b"HTTP/1.1 200"):
                self._answer.set_result(body)
            else:
                self._answer.set_exception(ConnectionError(body.decode()))

    def close(self):
        self._transport.close()
