"""`Page`, the result of a read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import orjson

Source = Literal["cache", "rebuilt", "database", "stale"]


@dataclass(frozen=True)
class Page:
    """A page of a feed. `rows` holds each item as the JSON that Postgres made, and `items` parses them on demand.

    `next_cursor` is None only at the end of the feed. A first page has a `newest_cursor`, to pass as `newer_than`.
    """

    rows: list[str]
    next_cursor: str | None
    newest_cursor: str | None
    source: Source

    @cached_property
    def items(self) -> list[dict[str, Any]]:
        return [orjson.loads(row) for row in self.rows]

    def to_json(self) -> bytes:
        return orjson.dumps(
            {
                "items": orjson.Fragment(f"[{','.join(self.rows)}]"),
                "next_cursor": self.next_cursor,
                "newest_cursor": self.newest_cursor,
                "source": self.source,
            }
        )
