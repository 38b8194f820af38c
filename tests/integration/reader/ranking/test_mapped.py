"""Ranking, suggestions and advice on an application's own tables: UUIDs, ordered by id, partitioned follows."""

from uuid import UUID

from pipeline.ops.advise import SampleSize, advise
from tests.integration.reader.ranking.reading import ids, joined, ranked_pages

SCHEMA = """
CREATE TABLE notes (id uuid PRIMARY KEY, author_id uuid, created_at timestamptz, stars numeric, audience text);
CREATE INDEX ON notes (author_id, id);
CREATE TABLE follows (follower_id uuid, followee_id uuid, PRIMARY KEY (follower_id, followee_id))
    PARTITION BY HASH (follower_id);
CREATE TABLE follows_0 PARTITION OF follows FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX ON follows (followee_id, follower_id)"""

CONFIG = """
ranking_engagement = { stars = 1 }
suggest_where = "p.audience = 'public' -- the rest are for followers"
[mapping]
users = false
blocks = false
mutes = false
posts = { table = "notes", order_by = "id", fields = ["stars"], candidate = "true" }"""


async def test_uuid_posts_are_ranked_in_pools_of_200_suggested_and_advised_on(new_site):
    site = await new_site(schema=SCHEMA, config=CONFIG, workers=0)
    reader, author, stranger = (UUID(int=n) for n in (1, 2, 3))
    posts = [UUID(int=2**127 + n) for n in range(250, 0, -1)]
    await site.db.execute("INSERT INTO follows VALUES ($1, $2)", reader, author)
    await site.db.execute(
        """INSERT INTO notes SELECT id, $2, CASE WHEN n > 1 THEN now() END, n, CASE n WHEN 5 THEN 'public' END
           FROM unnest($1::uuid[]) WITH ORDINALITY _ (id, n)""",
        posts,
        author,
    )
    expected = [str(post) for post in posts[:200][::-1] + posts[200:][::-1]]
    assert joined(await ranked_pages(site.reader, reader, 60)) == expected
    assert ids(await site.reader.read(stranger, suggest=True)) == [str(posts[4])]
    advice = await advise(site.settings, deadline=5, insert_rate=None, sample_size=SampleSize())
    assert (advice.follows, advice.readers, advice.authors) == (1, 1, 1) and advice.current.writes_per_second > 0
