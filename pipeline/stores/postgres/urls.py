"""Postgres URLs."""

from typing import Any


def connect_arguments(url: str) -> dict[str, Any]:
    """Return the keyword arguments with which asyncpg connects to this URL."""
    return {"dsn": url, "timeout": 5}
