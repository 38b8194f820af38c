"""One site for a module's tests, and for each test users of its own."""

from tests.integration.stages.delivery.conftest import cast, ids, site

__all__ = ["cast", "ids", "site"]
