"""One site for a module's tests, and for each test users of its own."""

from tests.support.cast import cast, ids, site

__all__ = ["cast", "ids", "site"]
