"""The logic that needs no service: ids, entries, cached lists, cursors, and the choice of push or pull."""
