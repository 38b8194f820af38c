"""Notify everyone who can see a new post, once, except its author.

    python notify.py http://127.0.0.1:8080 notifications.db

It reads FANLINE_KAFKA_BROKERS, and FANLINE_NAMESPACE and FANLINE_API_TOKEN if they are set.
A notification is a row, and its primary key is what makes a repeated event harmless. An offset is
committed only after its rows, so the consumer may be killed at any moment.
"""

import asyncio
import json
import os
import sqlite3
import sys
from collections.abc import AsyncIterator

import aiohttp
import stamina
from aiokafka import AIOKafkaConsumer

TABLES = """
CREATE TABLE IF NOT EXISTS notifications (post_id TEXT, user_id TEXT, PRIMARY KEY (post_id, user_id));
CREATE TABLE IF NOT EXISTS finished (post_id TEXT PRIMARY KEY);
"""


def is_outage(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientResponseError):
        return error.status == 503
    return isinstance(error, aiohttp.ClientError | TimeoutError)


@stamina.retry(on=is_outage, attempts=None, timeout=120)
async def get(http: aiohttp.ClientSession, path: str, **params: str) -> dict:
    async with http.get(path, params=params, raise_for_status=True) as response:
        return await response.json()


async def audience(http: aiohttp.ClientSession, post: str) -> AsyncIterator[list[str]]:
    cursor = ""
    while cursor is not None:
        page = await get(http, f"/v1/posts/{post}/audience", cursor=cursor)
        yield page["user_ids"]
        cursor = page["next_cursor"]


async def notify(db: sqlite3.Connection, http: aiohttp.ClientSession, post: str, author: str) -> None:
    """`finished` keeps a replay from telling those who followed later about an old post."""
    if db.execute("SELECT 1 FROM finished WHERE post_id = ?", [post]).fetchone():
        return
    async for users in audience(http, post):
        others = [user for user in users if user != author]  # under `own_posts`, the author is in the audience
        with db:
            new = [
                u for u in others if db.execute("INSERT OR IGNORE INTO notifications VALUES (?, ?)", [post, u]).rowcount
            ]
        for user in new:
            print(f"user {user}: new post {post}", flush=True)
    with db:
        db.execute("INSERT OR IGNORE INTO finished VALUES (?)", [post])


async def main(server: str, database: str) -> None:
    namespace, token = os.environ.get("FANLINE_NAMESPACE", "fanline"), os.environ.get("FANLINE_API_TOKEN")
    db = sqlite3.connect(database)
    db.executescript(TABLES)
    consumer = AIOKafkaConsumer(
        f"{namespace}.feed-updates",
        bootstrap_servers=os.environ["FANLINE_KAFKA_BROKERS"],
        group_id=f"{namespace}-notify",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with consumer, aiohttp.ClientSession(server, headers=headers) as http:
        async for record in consumer:
            if ("ce_type", b"fanline.post.published") in record.headers:
                event = json.loads(record.value)
                await notify(db, http, event["post_id"], event["author_id"])
                await consumer.commit()


if __name__ == "__main__":
    if len(sys.argv) != 3 or "FANLINE_KAFKA_BROKERS" not in os.environ:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
