"""Handing each batch of events to the streams it concerns. An idle stream costs no statement."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from pipeline import metrics
from pipeline.errors import FanlineError, Unavailable
from pipeline.live.journal import Journal, Notice
from pipeline.live.lookups import Lookups
from pipeline.live.marks import Mark, Position, later
from pipeline.live.stream import MOST_WAITING, Stream
from pipeline.patience import patiently, warn_seldom
from pipeline.reader import FeedReader
from pipeline.rules.ids import Id
from pipeline.stores.kafka.tail import open_tail

_START_SECONDS = 20


class NoEvents(Unavailable):
    """The events cannot be read. The message is fit for a client."""


class Hub:
    """The tail starts with the first stream, so a server that only serves pages never needs Kafka."""

    def __init__(self, reader: FeedReader) -> None:
        self._reader, self._lookups = reader, Lookups(reader)
        self.streams: set[Stream] = set()
        self._handed_out: Position = ()
        self._running: asyncio.Task[None] | None = None
        self._journal: Journal | None = None
        self._started = asyncio.Event()

    @asynccontextmanager
    async def open(self, user: Id, since: Mark | None, *, ids_only: bool) -> AsyncIterator[tuple[Stream, bool]]:
        """Gives the stream, and whether it goes on from `since` without a gap."""
        journal = await self._tailing()
        stream = Stream(self._lookups, user, journal.end, ids_only=ids_only)
        self.streams.add(stream)
        try:
            with metrics.STREAMS.track_inprogress():
                recalled = await stream.recall(since.witness if since else 0)
                whole = since is None or await self._resume(journal, stream, since, recalled)
                await stream.look()
                yield stream, whole
        finally:
            self.streams.discard(stream)

    def rest(self, stream: Stream) -> None:
        """A stream with nothing waiting has passed all that was handed out."""
        stream.position, stream.busy = later(stream.position, self._handed_out), False
        stream.wake.clear()

    async def close(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running], timeout=1)  # a broker that is down can hold up the goodbye

    async def _resume(self, journal: Journal, stream: Stream, since: Mark, recalled: bool) -> bool:
        try:
            async with asyncio.timeout(_START_SECONDS):
                missed = await journal.between(since.position, stream.position)
        except (Unavailable, TimeoutError) as error:
            raise _no_kafka(error) from None
        if missed is None:
            return False
        followed = await self._lookups.followed(stream.user, list({n.author for n in missed if n.author is not None}))
        mine = [n for n in missed if n.author in followed or (n.kind == "removed" and n.subject in stream.sightings)]
        posts = {n.subject for n in mine}
        mine = [n for n in missed if n.kind != "follow" and n.subject in posts]
        if len(mine) > MOST_WAITING // 2:
            return False
        stream.position = since.position
        stream.waiting.extendleft(reversed(mine))
        return recalled or not any(notice.kind == "removed" for notice in missed)

    async def _tailing(self) -> Journal:
        if self._reader.settings.kafka_brokers is None:
            raise NoEvents("live feeds need Kafka. Start this server with FANLINE_KAFKA_BROKERS.")
        if self._running is None or self._running.done():
            self._started = asyncio.Event()
            self._running = asyncio.ensure_future(self._run())
        await self._started.wait()
        if self._journal is None:
            raise NoEvents(_NO_KAFKA)
        return self._journal

    async def _run(self) -> None:
        """However it ends, so does every stream, and each client resumes from its last event."""
        try:
            async with asyncio.timeout(_START_SECONDS) as starting, open_tail(self._reader.settings) as tail:
                starting.reschedule(None)
                self._journal = journal = Journal(tail, self._reader.backend.layout)
                self._handed_out = journal.end
                self._started.set()
                try:
                    while True:
                        await self._hand_out(await journal.next())
                        self._handed_out = journal.end
                finally:
                    self._journal, self._handed_out = None, ()
                    for stream in self.streams:
                        stream.end()
        except (FanlineError, TimeoutError) as error:
            _no_kafka(error)
        except Exception:
            structlog.get_logger().exception("live feeds failed")
        finally:
            self._started.set()

    async def _hand_out(self, notices: list[Notice]) -> None:
        """A stream that opens meanwhile starts after this batch."""
        if not notices:
            return
        streams = list(self.streams)
        users, authors = list({each.user for each in streams}), {n.author for n in notices if n.author is not None}
        receivers = await patiently(lambda: self._lookups.receivers.among(users, list(authors)))
        by_user: defaultdict[Id, list[Notice]] = defaultdict(list)
        for notice in notices:
            if notice.author is not None or notice.kind == "follow":
                for user in [notice.subject] if notice.author is None else receivers.get(notice.author, ()):
                    by_user[user].append(notice)
        removals = [notice for notice in notices if notice.kind == "removed"]
        removed = {notice.subject for notice in removals}
        for stream in streams:
            mine = by_user.get(stream.user, [])
            if removed and (stream.busy or not stream.sightings.keys().isdisjoint(removed)):
                mine = sorted(mine + removals)  # a busy stream may be about to sight one
            if len(stream.waiting) + len(mine) > MOST_WAITING and not stream.ended:
                metrics.STREAMS_DROPPED.inc()
                stream.end()
            elif mine and not stream.ended:
                stream.offer(mine)


_NO_KAFKA = "Kafka is unavailable, so live feeds are too. Pages still work. Try again."


def _no_kafka(error: Exception) -> NoEvents:
    warn_seldom("live feeds cannot read the events", error=str(error) or "Kafka did not answer")
    return NoEvents(_NO_KAFKA)
