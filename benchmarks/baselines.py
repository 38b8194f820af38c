"""`fanline serve`, with two more routes that answer the first page from SQL alone.

They share its process, its pool and its prepared statements, and return the same items, built in SQL as
Fanline's are. The plain query has the starter schema's indexes, and the tuned one an index made for it.
"""

from aiohttp import web

from pipeline.api import server
from pipeline.api.requests import READER
from pipeline.api.responses import json_body
from pipeline.cli.main import main

_HIDDEN = """u.suspended_at IS NULL
  AND NOT EXISTS (SELECT FROM blocks b WHERE b.blocker_id = $1 AND b.blocked_id = f.followee_id)
  AND NOT EXISTS (SELECT FROM blocks b WHERE b.blocker_id = f.followee_id AND b.blocked_id = $1)
  AND NOT EXISTS (SELECT FROM mutes m WHERE m.muter_id = $1 AND m.muted_id = f.followee_id
                  AND (m.expires_at IS NULL OR m.expires_at > now()))"""
_IS_SHOWN = "p.deleted_at IS NULL AND NOT p.is_private AND p.created_at <= now()"

_PLAIN = f"""
SELECT p.*, u.handle FROM posts p
JOIN follows f ON f.followee_id = p.author_id AND f.follower_id = $1
JOIN users u ON u.id = p.author_id
WHERE {_IS_SHOWN} AND {_HIDDEN}
ORDER BY p.created_at DESC, p.id DESC LIMIT 20"""

# Each followed account gives at most a page of ids from a covering index. Only the 20 winners are fetched.
TUNED_INDEX = """CREATE INDEX ON posts (author_id, created_at DESC, id DESC)
WHERE deleted_at IS NULL AND NOT is_private"""
_LATERAL = f"""
SELECT p.*, newest.handle FROM (
    SELECT p.id, u.handle FROM follows f
    JOIN users u ON u.id = f.followee_id
    CROSS JOIN LATERAL (
        SELECT p.id, p.created_at FROM posts p WHERE p.author_id = f.followee_id AND {_IS_SHOWN}
        ORDER BY p.created_at DESC, p.id DESC LIMIT 20
    ) p
    WHERE f.follower_id = $1 AND {_HIDDEN}
    ORDER BY p.created_at DESC, p.id DESC LIMIT 20
) newest JOIN posts p USING (id)"""

_ITEMS = """
SELECT row_to_json(item)::text FROM ({}) p, LATERAL (SELECT p.handle) author, LATERAL (
    SELECT p.id::text, p.author_id::text,
           to_char(p.created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS created_at, p.body, author
) item ORDER BY p.created_at DESC, p.id DESC"""

QUERIES = {"plain": _ITEMS.format(_PLAIN), "tuned": _ITEMS.format(_LATERAL)}


async def from_sql(request):
    query, user = QUERIES[request.match_info["query"]], int(request.match_info["id"])
    rows = await request.app[READER].postgres.db.rows(query, user)
    return json_body(f'{{"items":[{",".join([row[0] for row in rows])}]}}'.encode())


def with_baselines(reader, create_app=server.create_app):
    app = create_app(reader)
    app.add_routes([web.get("/sql/{query}/{id}", from_sql)])
    return app


if __name__ == "__main__":
    server.create_app = with_baselines
    main()
