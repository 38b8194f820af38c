import pytest

from pipeline.dev.stack import Stack
from tests.support.site import Site


@pytest.fixture(scope="module")
async def module_site(stack, tmp_path_factory):
    """Makes sites that last for a module. They have their tables, and have not been through `init`."""
    sites = []

    async def make(schema="", **settings):
        sites.append(Site(stack.env(), tmp_path_factory.mktemp("site"), **settings))
        await sites[-1].create(schema)
        return sites[-1]

    yield make
    for site in reversed(sites):
        await site.close()


@pytest.fixture
def private_stack(tmp_path):
    """For a lone Postgres or Redis that a test may set up wrongly."""
    stack = Stack(tmp_path / "private")
    yield stack
    stack.down()
