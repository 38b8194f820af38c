"""The topics that an agent declares. What it sends to one reaches Kafka before its offsets are committed."""

from collections.abc import Iterable, Mapping
from typing import Any

import faust

from pipeline.errors import UsageError
from schemas.topics import Outgoing

Headers = Mapping[str, bytes | str] | Iterable[tuple[str, bytes | str]]


class ConfirmedTopic(faust.Topic):  # type: ignore[misc]
    async def send(
        self, *, key: bytes | str | None = None, value: bytes | str | None = None, headers: Headers = (), **options: Any
    ) -> None:
        """Send one record, and return once Kafka has it. Text is sent as UTF-8."""
        refuse_options("send", options)
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        name, encoded = self.get_topic_name(), tuple((header, _as_bytes(each) or b"") for header, each in pairs)
        await self.app.sender.send_to([(name, Outgoing(name, _as_bytes(key), _as_bytes(value), encoded))])

    def send_soon(self, *, key: object = None, value: object = None, **options: Any) -> Any:
        """Queue a table's write for its changelog. No other topic may use this, as commits would not wait."""
        if self.get_topic_name() not in self.app.tables.changelog_topics:
            raise UsageError("`send_soon` could lose its record in a crash. Use `await topic.send(...)`.")
        if not isinstance(key, bytes) or not isinstance(value, bytes | None):
            raise UsageError("a table's keys and values must be bytes, since that is how they come back from Kafka.")
        return super().send_soon(key=key, value=value, **options)


def refuse_options(call: str, options: Iterable[str]) -> None:
    """Raise an error if a call was given options of Faust's that this runtime would not honour."""
    if names := ", ".join(f"`{name}`" for name in options):
        raise UsageError(f"`{call}` does not take {names} on Fanline's runtime. See docs/agents.md for what it takes.")


def _as_bytes(value: object) -> bytes | None:
    if isinstance(value, bytes | str | None):
        return value.encode() if isinstance(value, str) else value
    raise UsageError(f"`send` takes bytes or text, and was given a {type(value).__name__}. Serialize it first.")
