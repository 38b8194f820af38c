"""Keeping Python's garbage collector from pausing a long-running process."""

import gc

_OBJECTS_A_COLLECTION = 20_000  # more than a batch holds, so that batches die without being scanned


def tune_gc() -> None:
    """Call it once started: what exists by then is never scanned again."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
