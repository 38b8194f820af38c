"""`python -P -m agents [STAGE...]`, which is what `fanline worker` becomes."""

import os
import signal
import sys


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):  # the imports take a second, with nothing to drain yet
        signal.signal(number, lambda *_: os._exit(0))

    import uvloop

    from agents.worker import work
    from pipeline.errors import exit_on_error

    with exit_on_error():
        uvloop.run(work(sys.argv[1:]))


if __name__ == "__main__":
    main()
