import pytest

from tests.support.site import Site


@pytest.fixture(scope="module")
async def shared(stack, tmp_path_factory):
    """One site for a module. Each test has its own hundred of user ids."""
    site = Site(stack.env(), tmp_path_factory.mktemp("events"))
    try:
        await site.create()
        await site.init(starter_schema=True)
        await site.start_worker()
        yield site
    finally:
        await site.close()
