"""The ids of users and posts, which are 64-bit integers or UUIDs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from pipeline.errors import BadInput

Id = int | UUID


@dataclass(frozen=True)
class IdCodec:
    """Parses one type of id, and converts it to and from bytes."""

    sql_type: str
    width: int
    min_number: int
    max_number: int
    syntax: re.Pattern[str]
    described: str
    from_text: Callable[[str], Id]
    from_number: Callable[[int], Id]

    @property
    def lowest(self) -> Id:
        return self.from_number(self.min_number)

    @property
    def highest(self) -> Id:
        return self.from_number(self.max_number)

    def parse(self, value: object, what: str = "id") -> Id:
        """Parse an id from a row or a message, or raise BadInput."""
        text = str(value)
        if self.syntax.fullmatch(text):
            parsed = self.from_text(text)
            if self.min_number <= int(parsed) <= self.max_number:
                return parsed
        raise BadInput(f"the {what} must be {self.described}, not {text[:60]!r}")

    def parse_given(self, value: object, what: str) -> Id:
        """Parse an id from a caller. A negative one is refused, as it is far more likely a mistake than a real row."""
        parsed = self.parse(value, what)
        if int(parsed) < 0:
            raise BadInput(f"the {what} must not be negative, and {parsed} is")
        return parsed

    def descending(self, value: Id) -> bytes:
        """Return the id as bytes that sort the highest id first."""
        return (self.max_number - int(value)).to_bytes(self.width)

    def from_descending(self, data: bytes) -> Id:
        return self.from_number(self.max_number - int.from_bytes(data))


INTEGERS = IdCodec("int8", 8, -(2**63), 2**63 - 1, re.compile(r"-?[0-9]{1,19}"), "a 64-bit integer", int, int)
UUIDS = IdCodec(
    "uuid",
    16,
    0,
    2**128 - 1,
    re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "a UUID",
    UUID,
    lambda value: UUID(int=value),
)
