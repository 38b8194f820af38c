import pytest

from tests.api.live import serving
from tests.support.site import Site


@pytest.fixture(scope="package")
async def shared(stack, tmp_path_factory):
    """One site for the package, with a server at `api`. Each test has its own hundred of user ids."""
    site = Site(stack.env(), tmp_path_factory.mktemp("api"))
    try:
        await site.create()
        await site.init(starter_schema=True)
        await site.start_worker()
        async with serving(site.reader) as site.api:
            yield site
    finally:
        await site.close()
