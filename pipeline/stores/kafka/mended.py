"""aiokafka, mended where a broken connection would leave a client waiting for ever."""

from typing import Any

from aiokafka import AIOKafkaConsumer, conn
from aiokafka.errors import KafkaError


class _Connection(conn.AIOKafkaConnection):  # type: ignore[misc]
    """uvloop answers a write to a socket just reset with RuntimeError, which ends whichever task of aiokafka wrote."""

    def send(self, *args: Any, **kwargs: Any) -> Any:
        if self._writer is not None and self._writer.is_closing():
            self.close(reason=conn.CloseReason.CONNECTION_BROKEN)
        return super().send(*args, **kwargs)


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    """aiokafka's own finds nothing, and raises nothing, once its task for fetches or for metadata has ended."""

    async def getmany(self, *args: Any, **kwargs: Any) -> Any:
        for task in (self._fetcher._fetch_task, self._client._sync_task):
            if not self._closed and task.done():
                raise KafkaError(f"a task of the consumer has ended: {task.cancelled() or task.exception()!r}")
        return await super().getmany(*args, **kwargs)


def mend_connections() -> None:
    """For every client in this process, since none takes a class of connection."""
    conn.AIOKafkaConnection = _Connection
