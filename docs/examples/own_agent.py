"""An agent of your own, which keeps each author's published posts in SQLite: `python own_agent.py posts.db`."""

import sqlite3
import sys

from agents.runtime import BadRecord, BatchStream, Record, StageApp, Unavailable, run_agent
from schemas.events import EVENTS, Event, PostPublished, read_event


def decode(record: Record) -> Event | None:
    """Return None for a type of event from a later release. `read_event` raises BadRecord for a broken one."""
    kind = dict(record.headers).get("ce_type")
    if kind is None:
        raise BadRecord("it has no `ce_type` header")
    return read_event(record.headers, record.value) if kind.decode(errors="replace") in EVENTS else None


def declare(app: StageApp) -> None:
    feed_updates = app.topic(f"{app.settings.namespace}.feed-updates")

    @app.agent(feed_updates)
    async def record_posts(stream: BatchStream) -> None:
        async for events in stream.batches(decode):
            posts = [(event.post_id, event.author_id) for event in events if isinstance(event, PostPublished)]
            try:
                with database:  # a batch may come twice, so the insert ignores repeats
                    database.executemany("INSERT OR IGNORE INTO posts VALUES (?, ?)", posts)
            except sqlite3.OperationalError as error:  # such as a lock that another process holds
                raise Unavailable(f"SQLite: {error}") from error


database = sqlite3.connect(sys.argv[1], timeout=0.1)
database.execute("CREATE TABLE IF NOT EXISTS posts (post_id TEXT PRIMARY KEY, author_id TEXT)")
run_agent("post-log", declare)
