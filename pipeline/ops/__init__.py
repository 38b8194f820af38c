"""The operations behind the `fanline` commands. Each returns a report, which `pipeline.cli` prints."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""A callback that a long job calls with the amount done so far and the total."""
