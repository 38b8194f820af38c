"""Fixtures that give a module one site, and each of its tests users of its own. A conftest imports them."""

from itertools import count
from typing import NamedTuple

import pytest

from tests.support.starter_sites import open_site

_THOUSANDS = count(1000, 1000)


class Cast(NamedTuple):
    """`reader` follows `ann`, `bob` and the pulled `star`, and has read once. `extras` are unused ids."""

    reader: int
    ann: int
    bob: int
    star: int
    extras: range


@pytest.fixture(scope="module")
async def site(request, stack, tmp_path_factory):
    """Parametrise it indirectly to choose the replica identity."""
    options = {"identity": getattr(request, "param", "FULL"), "pull_above_daily_writes": 3000}
    async with open_site(stack.env(), tmp_path_factory.mktemp("site"), **options) as site:
        yield site


@pytest.fixture
def ids():
    first = next(_THOUSANDS)
    return range(first, first + 1000)


@pytest.fixture
async def cast(site, ids):
    cast = Cast(*ids[1:5], extras=ids[100:])
    for author in (cast.ann, cast.bob):
        await site.follow(cast.reader, author)
    await site.follow([cast.reader, *ids[10:21]], cast.star)
    await site.post(cast.star)
    await site.wait()
    assert await site.is_pulled(cast.star)
    await site.assert_exact(cast.reader)
    return cast
