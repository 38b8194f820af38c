"""Reads need no worker here: a feed is built from Postgres on its first read, and filtered on every one."""

import pytest

from tests.support.site import Site


@pytest.fixture(scope="package")
async def shared(stack, tmp_path_factory):
    """The starter schema with a like counter. Each test has its own users."""
    config = 'ranking_engagement = { likes = 1 }\n[mapping.posts]\nfields = ["body", "likes"]'
    site = Site(stack.env(), tmp_path_factory.mktemp("ranking"), ranking_pool=30)
    try:
        await site.create()
        await site.init(starter_schema=True)
        site.plain = site.reader
        await site.db.execute("ALTER TABLE posts ADD likes bigint DEFAULT 0")
        site.config = config
        await site.open_reader()
        yield site
    finally:
        await site.close()
