"""A page of a feed. Its items stay the JSON that Postgres made until somebody asks for objects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import orjson

Source = Literal["cache", "rebuilt", "database", "stale"]


@dataclass(frozen=True)
class Page:
    """`next_cursor` is None only at the true end. A first page has a `newest_cursor`, for `newer_than`."""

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
