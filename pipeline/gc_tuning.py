"""Keeping Python's garbage collector from pausing a long-running process."""

import gc

_OBJECTS_PER_COLLECTION = 20_000  # more than a batch holds, so that batches die without being scanned


def tune_gc() -> None:
    """Exempt all existing objects from garbage collection, and collect less often. Call it after start-up."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
