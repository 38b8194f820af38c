"""One site for all the on-call tests. Each test has its own users, and leaves the site healthy."""

import itertools
from typing import NamedTuple

import pytest

from tests.support.site import starter_site

_FIRST_IDS = itertools.count(1000, 100)


class Cast(NamedTuple):
    reader: int
    author: int
    star: int


@pytest.fixture(scope="package")
async def site(stack, tmp_path_factory):
    async with starter_site(stack, tmp_path_factory.mktemp("oncall")) as site:
        yield site


@pytest.fixture
async def cast(site):
    """A reader who has read once, and follows an ordinary author and a pulled one."""
    reader = next(_FIRST_IDS)
    cast = Cast(reader, reader + 1, reader + 2)
    await site.follow(reader, cast.author)
    await site.follow([reader, *range(reader + 10, reader + 21)], cast.star)
    await site.post(cast.star)
    await site.wait()
    await site.assert_exact(reader)
    return cast
