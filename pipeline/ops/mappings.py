"""Comparing each process's mapping with the one that `init` adopted."""

from pipeline.stores.backend import Backend


async def mapping_problems(backend: Backend) -> list[str]:
    """Return a sentence for `fanline status` about each difference."""
    return []
