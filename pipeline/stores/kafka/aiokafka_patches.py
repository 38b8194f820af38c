"""aiokafka, mended where a broken connection would leave a client waiting for ever."""

from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, conn
from aiokafka.errors import KafkaError

from pipeline.concurrency import within

_CONSUMER_STOP_SECONDS = 1.5
_PRODUCER_STOP_SECONDS = 0.5


class _Connection(conn.AIOKafkaConnection):  # type: ignore[misc]
    """uvloop answers a write to a socket just reset with RuntimeError, which ends whichever task of aiokafka wrote."""

    def send(self, *args: Any, **kwargs: Any) -> Any:
        if self._writer is not None and self._writer.is_closing():
            self.close(reason=conn.CloseReason.CONNECTION_BROKEN)
        return super().send(*args, **kwargs)


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    async def getmany(self, *args: Any, **kwargs: Any) -> Any:
        """aiokafka's own finds nothing, and raises nothing, once its task for fetches or for metadata has ended."""
        for task in (self._fetcher._fetch_task, self._client._sync_task):
            if not self._closed and task.done():
                raise KafkaError(f"a task of the consumer has ended: {task.cancelled() or task.exception()!r}")
        return await super().getmany(*args, **kwargs)

    async def stop(self) -> None:
        """aiokafka's own waits on the broker, or lets out a task's cancellation, and leaves the rest running."""
        steps = [super().stop]
        if self._group_id and (coordinator := self._coordinator):
            steps += [coordinator._stop_heartbeat_task, coordinator._stop_commit_offsets_refresh_task]
        if self._fetcher:
            steps.append(self._fetcher.close)
        for step in (*steps, self._client.close):
            await within(_CONSUMER_STOP_SECONDS, step())


async def stop_producer(producer: AIOKafkaProducer) -> None:
    """An orderly stop waits for sends that may never finish."""
    for step in (producer.stop, producer._sender.close, producer.client.close):
        await within(_PRODUCER_STOP_SECONDS, step())


def patch_connections() -> None:
    """For every client in this process, since none takes a class of connection."""
    conn.AIOKafkaConnection = _Connection
