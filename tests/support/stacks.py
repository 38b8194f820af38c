from contextlib import contextmanager

from pipeline.dev.stack import Stack


@contextmanager
def running_stack(folder, **options):
    stack = Stack(folder)
    try:
        stack.up(**options)
        yield stack
    finally:
        stack.down()
