"""An application that does anything at all to the starter tables. Each write is one statement."""

from datetime import UTC, datetime, timedelta

READERS = range(1, 7)
AUTHORS = range(4, 12)
CROWD = range(20, 34)  # they follow, and never read
EVERYONE = sorted({*READERS, *AUTHORS, *CROWD})

_MAX_POSTS = 150
_ODD_TIMES = (
    "now() - interval '2 seconds'",
    "now() - interval '1 minute'",
    "now() - interval '3 days'",
    "(SELECT coalesce(max(created_at), now()) FROM posts WHERE created_at <= now())",
    "now() + interval '0.5 seconds'",
    "now() + interval '40 seconds'",
    "now() + interval '1 year'",
    "'infinity'",
    "'-infinity'",
    "'1969-12-31 23:59:59.999999Z'",
    "'0044-03-15 BC'",
    "'20000-01-01'",
)
# How often each kind of write comes up.
KINDS = {
    "post": 12, "burst": 2, "odd_post": 4, "copy": 1, "edit": 2, "hide": 5, "unhide": 2, "delete": 3,
    "retime": 3, "reassign": 3, "renumber": 2, "bulk_update": 1, "follow": 6, "unfollow": 4, "refollow": 2,
    "crowd": 3, "block": 2, "mute": 2, "change_hider": 2, "forgive": 3, "suspend": 1, "reinstate": 2,
    "delete_user": 1,
}  # fmt: skip


class Application:
    """Makes up writes. Each kind has a method, which returns a statement and perhaps a second that undoes it."""

    def __init__(self, random, db):
        self._random, self._db = random, db
        self._next_id = 90

    async def populate(self):
        await self._db.execute(self.sign_up())
        for reader in READERS:
            for author in self._random.sample(AUTHORS, 3):
                await self._db.execute(_follow([reader], author))
        await self._db.execute(_follow(CROWD, AUTHORS[0]))
        for author in [*AUTHORS] * 3:
            await self._db.execute(self._insert(author, self._random.randint(1, 3)))

    def sign_up(self):
        return f"INSERT INTO users SELECT n, 'user' || n FROM unnest(ARRAY{EVERYONE}) n ON CONFLICT DO NOTHING"

    def rows_to_copy(self):
        now = datetime.now(UTC)
        ages = [timedelta(seconds=self._random.choice([0, 0, 1, 500])) for _ in range(5)]
        return [(self._id(), self._author(), now - age) for age in ages]

    def overtaking_posts(self, reader):
        """Return two statements that post as an author whom `reader` follows. The second post has the earlier date."""
        first, late = self._id(), self._id()
        insert = "INSERT INTO posts (id, author_id, created_at)"
        return (
            f"{insert} SELECT {first}, followee_id, now() FROM follows WHERE follower_id = {reader} ORDER BY 2 LIMIT 1",
            f"{insert} SELECT {late}, author_id, created_at - interval '1 ms' FROM posts WHERE id = {first}",
        )

    async def post(self):
        return self._insert(self._author(), 1), None

    async def burst(self):
        return self._insert(self._author(), self._random.randint(5, 20)), None

    async def odd_post(self):
        return self._insert(self._author(), 1, self._random.choice(_ODD_TIMES)), None

    async def edit(self):
        return f"UPDATE posts SET body = body || '!', likes = likes + 1 WHERE id = {await self._post()}", None

    async def hide(self):
        change = self._random.choice(["deleted_at = now()", "is_private = true"])
        where = f"WHERE id = {await self._post()}"
        return f"UPDATE posts SET {change} {where}", f"UPDATE posts SET deleted_at = NULL, is_private = false {where}"

    async def unhide(self):
        post = await self._post("is_private OR deleted_at IS NOT NULL")
        return f"UPDATE posts SET deleted_at = NULL, is_private = false WHERE id = {post}", None

    async def delete(self):
        if await self._db.fetchval("SELECT count(*) FROM posts") > _MAX_POSTS:
            oldest = f"SELECT id FROM posts ORDER BY hashint8(id) OFFSET {_MAX_POSTS // 2}"
            return f"DELETE FROM posts WHERE id IN ({oldest})", None
        post = await self._post()
        row = await self._db.fetchval("SELECT quote_literal(p) FROM posts p WHERE id = $1", post)
        return f"DELETE FROM posts WHERE id = {post}", row and f"INSERT INTO posts SELECT ({row}::posts).*"

    async def retime(self):
        return await self._change("created_at", self._random.choice(["now()", "now()", *_ODD_TIMES]))

    async def reassign(self):
        return await self._change("author_id", self._author())

    async def renumber(self):
        old, new = await self._post(), self._id()
        return f"UPDATE posts SET id = {new} WHERE id = {old}", f"UPDATE posts SET id = {old} WHERE id = {new}"

    async def bulk_update(self):
        change, undo = self._random.choice(
            [
                ("is_private = NOT is_private", "is_private = NOT is_private"),
                ("created_at = created_at - interval '1 s'", "created_at = created_at + interval '1 s'"),
                ("likes = likes + 1", "likes = 0"),
            ]
        )
        where = f"WHERE author_id = {self._author()}"
        return f"UPDATE posts SET {change} {where}", f"UPDATE posts SET {undo} {where}"

    async def follow(self):
        reader, author = self._reader(), self._author()
        return _follow([reader], author), _unfollow([reader], author)

    async def unfollow(self):
        reader, author = await self._followed()
        return _unfollow([reader], author), _follow([reader], author)

    async def refollow(self):
        reader, author = await self._followed()
        change = self._random.choice([f"follower_id = {self._reader()}", f"followee_id = {self._author()}"])
        return f"UPDATE follows SET {change} WHERE (follower_id, followee_id) = ({reader}, {author})", None

    async def crowd(self):
        """Take an author's followers across the push and pull thresholds, one way or the other, and post."""
        author = self._random.choice(AUTHORS[:3])
        large = await self._db.fetchval("SELECT count(*) > 7 FROM follows WHERE followee_id = $1", author)
        change = (_unfollow if large else _follow)(CROWD, author)
        return f"WITH changed AS ({change}) {self._insert(author, 2)}", self._insert(author, 1)

    async def block(self):
        pair = tuple(self._random.sample(await self._followed(), 2))
        return f"INSERT INTO blocks VALUES {pair}", f"DELETE FROM blocks WHERE (blocker_id, blocked_id) = {pair}"

    async def mute(self):
        reader, author = await self._followed()
        until = self._random.choice(["NULL", "now() + interval '0.5 s'", "now() - interval '1 s'", "'infinity'"])
        return f"INSERT INTO mutes VALUES ({reader}, {author}, {until})", f"DELETE FROM mutes WHERE muter_id = {reader}"

    async def change_hider(self):
        block = f"{self._random.choice(['blocker_id', 'blocked_id'])} = {self._author()}"
        mute = self._random.choice(
            [f"muter_id = {self._reader()}", f"muted_id = {self._author()}", "expires_at = now()"]
        )
        blocks, mutes = f"UPDATE blocks SET {block} RETURNING 1", f"UPDATE mutes SET {mute} RETURNING 1"
        return f"WITH b AS ({blocks}), m AS ({mutes}) TABLE b UNION TABLE m", None

    async def forgive(self):
        return self._random.choice(["DELETE FROM blocks", "DELETE FROM mutes"]), None

    async def suspend(self):
        where = f"WHERE id = {self._author()}"
        return f"UPDATE users SET suspended_at = now() {where}", f"UPDATE users SET suspended_at = NULL {where}"

    async def reinstate(self):
        return "UPDATE users SET suspended_at = NULL, handle = 'renamed' || id", None

    async def delete_user(self):
        return f"DELETE FROM users WHERE id = {self._random.choice([*READERS, *AUTHORS])}", self.sign_up()

    async def _change(self, column, value):
        post = await self._post()
        old = await self._db.fetchval(f"SELECT quote_literal({column}) FROM posts WHERE id = $1", post)
        statement = f"UPDATE posts SET {column} = {{}} WHERE id = {post}"
        return statement.format(value), old and statement.format(old)

    def _insert(self, author, count, time="now()"):
        ids = [self._id() for _ in range(count)]
        return f"INSERT INTO posts (id, author_id, created_at) SELECT unnest(ARRAY{ids}), {author}, {time}"

    def _id(self):
        self._next_id += 1
        return self._next_id + self._random.choice([0, 0, 0, 2**53, 2**62])

    def _author(self):
        return self._random.choice(AUTHORS)

    def _reader(self):
        return self._random.choice(READERS)

    async def _post(self, condition="true"):
        """Return a post, usually a recent one that cached lists hold."""
        statement = f"SELECT id FROM posts WHERE {condition} ORDER BY created_at > now(), created_at DESC, id"
        posts = [row[0] for row in await self._db.fetch(statement)] or [0]
        return posts[int(self._random.random() ** 4 * len(posts))]

    async def _followed(self):
        pairs = await self._db.fetch("SELECT * FROM follows WHERE follower_id = ANY ($1) ORDER BY 1, 2", READERS)
        return tuple(pairs[int(self._random.random() * len(pairs))]) if pairs else (READERS[0], AUTHORS[0])


def _follow(users, author):
    return f"INSERT INTO follows SELECT unnest(ARRAY{list(users)}), {author} ON CONFLICT DO NOTHING"


def _unfollow(users, author):
    return f"DELETE FROM follows WHERE follower_id = ANY (ARRAY{list(users)}) AND followee_id = {author}"
