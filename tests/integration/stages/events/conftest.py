import pytest

from tests.support.site import starter_site


@pytest.fixture(scope="module")
async def shared(stack, tmp_path_factory):
    """One site for a module. Each test has its own hundred of user ids."""
    async with starter_site(stack, tmp_path_factory.mktemp("events")) as site:
        yield site
