"""Handing each batch of events to the streams it concerns. An idle stream costs no statement."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import chain

import structlog

from pipeline import metrics
from pipeline.domain.batches import grouped, slices
from pipeline.domain.ids import Id
from pipeline.errors import FanlineError, Unavailable
from pipeline.reader import FeedReader
from pipeline.reader.live.buffers import Buffers
from pipeline.reader.live.fairness import FairSemaphore
from pipeline.reader.live.gaps import reset_after_gaps
from pipeline.reader.live.journal import NOTICE_BYTES, Journal, Notice
from pipeline.reader.live.lookups import Lookups
from pipeline.reader.live.resume_tokens import Position, ResumeToken, later
from pipeline.reader.live.stream import MAX_WAITING, Stream
from pipeline.retry import retry_outages, warn_throttled
from pipeline.stores.kafka.tail import open_tail

MAX_BACKLOG_BYTES = 32 << 20  # for the notices that wait in all streams
_MAX_PAIRS = 250_000  # of a notice and a user, that are matched at once
_MAX_RESUMES = 4
_OFFERS_AT_ONCE = 200  # between two passes of the event loop
_POINTER_BYTES = 8
_START_SECONDS = 20


class NoEvents(Unavailable):
    """The events cannot be read. The message is fit for a client."""


class Hub:
    """The tail starts with the first stream, so a server that only serves pages never needs Kafka."""

    def __init__(self, reader: FeedReader) -> None:
        self.buffers = Buffers()
        self._reader, self._lookups = reader, Lookups(reader, self.buffers)
        self.streams: set[Stream] = set()
        self._resumes = FairSemaphore(_MAX_RESUMES)
        self._handed_out: Position = ()
        self._running: asyncio.Task[None] | None = None
        self._journal: Journal | None = None
        self._started = asyncio.Event()

    @asynccontextmanager
    async def open(self, user: Id, since: ResumeToken | None, *, ids_only: bool) -> AsyncIterator[tuple[Stream, bool]]:
        """Gives the stream, and whether it goes on from `since` without a gap."""
        journal = await self._tailing()
        stream = Stream(self._lookups, user, journal.end, ids_only=ids_only)
        self.streams.add(stream)
        try:
            with metrics.STREAMS.track_inprogress():
                stream.gap_epoch = await self._lookups.gap_epoch()
                whole = await stream.recall(since.witness if since else 0)
                if since:
                    async with self._resumes.slot(user):
                        whole = await self._resume(journal, stream, since, whole)
                    whole &= since.gap_epoch >= stream.gap_epoch
                await stream.look()
                stream.opening = False
                yield stream, whole
        finally:
            self.streams.discard(stream)
            self.buffers.release(stream)

    def rest(self, stream: Stream) -> None:
        """A stream with nothing waiting has passed all that was handed out."""
        stream.position, stream.busy = later(stream.position, self._handed_out), False
        stream.wake.clear()

    async def close(self) -> None:
        self._lookups.close()
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running], timeout=1)  # a broker that is down can hold up the goodbye

    async def _resume(self, journal: Journal, stream: Stream, since: ResumeToken, recalled: bool) -> bool:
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
        if len(mine) > MAX_WAITING // 2:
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
                self._journal = journal = Journal(tail, self._reader.postgres.queries.layout)
                self._handed_out = journal.end
                self._started.set()
                resetting = asyncio.create_task(reset_after_gaps(self._lookups, self.streams))
                try:
                    while True:
                        await self._hand_out(journal, await journal.next())
                        self._handed_out = journal.end
                finally:
                    resetting.cancel()
                    self._journal, self._handed_out = None, ()
                    for stream in self.streams:
                        stream.end()
        except (FanlineError, TimeoutError) as error:
            _no_kafka(error)
        except Exception:
            structlog.get_logger().exception("live feeds failed")
        finally:
            self._started.set()

    async def _hand_out(self, journal: Journal, notices: list[Notice]) -> None:
        """A stream that opens meanwhile starts after this batch."""
        if not notices:
            return
        streams = grouped((stream.user, stream) for stream in self.streams)
        for users in slices(list(streams), max(1, _MAX_PAIRS // len(notices))):
            await self._offer(notices, {user: streams[user] for user in users})
        self._bound_backlogs(journal)

    async def _offer(self, notices: list[Notice], streams: dict[Id, list[Stream]]) -> None:
        authors = list({notice.author for notice in notices if notice.author is not None})
        receivers = await retry_outages(lambda: self._lookups.receivers(list(streams), authors))
        by_user: defaultdict[Id, list[Notice]] = defaultdict(list)
        for notice in notices:
            if notice.author is not None or notice.kind == "follow":
                for user in [notice.subject] if notice.author is None else receivers.get(notice.author, ()):
                    by_user[user].append(notice)
        removals = [notice for notice in notices if notice.kind == "removed"]
        removed = {self._lookups.post_ids.descending(notice.subject) for notice in removals}
        for number, stream in enumerate(chain.from_iterable(streams.values()), 1):
            mine = by_user.get(stream.user, [])
            if removed and (stream.busy or stream.sightings.has_any(removed)):
                mine = sorted(mine + removals)  # a busy stream may be about to sight one
            if len(stream.waiting) + len(mine) > MAX_WAITING:
                stream.drop()
            elif mine and not stream.ended:
                stream.offer(mine)
            if number % _OFFERS_AT_ONCE == 0:
                await asyncio.sleep(0)

    def _bound_backlogs(self, journal: Journal) -> None:
        """Drop the streams that are furthest behind, until the waiting notices are within their bound."""
        sizes = {
            stream: len(stream.waiting) * (_POINTER_BYTES if journal.keeps(stream.waiting[0]) else NOTICE_BYTES)
            for stream in self.streams
            if stream.waiting and not stream.ended
        }
        if (excess := sum(sizes.values()) - MAX_BACKLOG_BYTES) > 0:
            for stream in sorted(sizes, key=sizes.__getitem__, reverse=True):
                stream.drop()
                if (excess := excess - sizes[stream]) <= 0:
                    break


_NO_KAFKA = "Kafka is unavailable, so live feeds are too. Pages still work. Try again."


def _no_kafka(error: Exception) -> NoEvents:
    warn_throttled("live feeds cannot read the events", error=str(error) or "Kafka did not answer")
    return NoEvents(_NO_KAFKA)
