"""The demo's HTTP client, which reads feeds from `fanline serve` and metrics from the workers."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

import aiohttp
import orjson
from prometheus_client.parser import text_string_to_metric_families

from pipeline.errors import FanlineError

TIMEOUT_SECONDS = 120  # seconds for any one thing to happen, on however slow a machine

_POLL_SECONDS = 0.005
_RETRY_SECONDS = 0.1
_PAGE = 50


@asynccontextmanager
async def in_time(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise FanlineError(
            f"gave up after {TIMEOUT_SECONDS} s of waiting for {what}. Is the machine overloaded?"
        ) from None


class Client:
    def __init__(self, http: aiohttp.ClientSession, server: str, workers: list[str]) -> None:
        self._http, self.server, self._workers = http, server, workers

    async def until_ready(self) -> None:
        for base in (*self._workers, self.server):
            await self._get(f"{base}/readyz")

    async def first_page(self, reader: int) -> list[int]:
        return _ids(await self._page(reader))

    async def walk(self, reader: int) -> list[int]:
        page = await self._page(reader, limit=_PAGE)
        ids = _ids(page)
        while page["next_cursor"]:
            page = await self._page(reader, limit=_PAGE, cursor=page["next_cursor"])
            ids += _ids(page)
        return ids

    async def seconds_until_shown(self, reader: int, post: int, since: float) -> float:
        """Poll until a feed shows a post. Only a cached page counts, since SQL would show it without any delivery."""
        async with in_time(f"post {post} to reach the feed of user {reader}"):
            while True:
                page = await self._page(reader)
                if page["source"] == "cache" and post in _ids(page):
                    return time.monotonic() - since
                await asyncio.sleep(max(_POLL_SECONDS, (time.monotonic() - since) / 20))

    async def bulk_inserts(self) -> int:
        """Return how many entries the bulk lane has written into cached feeds, by the workers' metrics."""
        texts = [(await self._get(f"{worker}/metrics")).decode() for worker in self._workers]
        families = (family for text in texts for family in text_string_to_metric_families(text))
        samples = (sample for family in families for sample in family.samples)
        wanted = ("fanline_feed_inserts_total", {"stage": "bulk"})
        return int(sum(sample.value for sample in samples if (sample.name, sample.labels) == wanted))

    async def _page(self, reader: int, **query: int | str) -> dict[str, Any]:
        return dict(orjson.loads(await self._get(f"{self.server}/v1/users/{reader}/feed", query)))

    async def _get(self, url: str, query: dict[str, int | str] | None = None) -> bytes:
        """Fetch a URL, trying again for as long as the process is not listening or answers 503."""
        async with in_time(url):
            while True:
                with suppress(aiohttp.ClientError):
                    async with self._http.get(url, params=query) as response:
                        body = await response.read()
                    if response.ok:
                        return body
                    if response.status != HTTPStatus.SERVICE_UNAVAILABLE:
                        raise FanlineError(f"{url} answered {response.status}: {body.decode()}")
                await asyncio.sleep(_RETRY_SECONDS)


def _ids(page: dict[str, Any]) -> list[int]:
    return [int(item["id"]) for item in page["items"]]
