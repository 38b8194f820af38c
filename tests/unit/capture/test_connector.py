import pytest

from pipeline.capture.connector import connection_config
from pipeline.config.settings import Settings
from pipeline.errors import UsageError


def test_the_connectors_address_may_be_in_the_query():
    def address(url):
        config = connection_config(Settings(postgres_url=f"postgresql://{url}"))
        return config["database.hostname"], config["database.port"]

    assert address("me@/app?host=db&port=6432") == address("me@db:6432/app") == ("db", "6432")
    for url in ("/app?host=a,b", "/app?host=/run/postgresql", "%2Frun/app"):
        with pytest.raises(UsageError, match="FANLINE_POSTGRES_CONNECTOR_URL"):
            address(url)
