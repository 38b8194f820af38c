import pytest

from tests.integration.api.live import serving
from tests.support.site import starter_site


@pytest.fixture(scope="package")
async def shared(stack, tmp_path_factory):
    """One site for the package, with a server at `api`. Each test has its own hundred of user ids."""
    async with starter_site(stack, tmp_path_factory.mktemp("api")) as site, serving(site.reader) as site.api:
        yield site
