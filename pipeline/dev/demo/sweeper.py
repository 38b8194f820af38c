"""A process that clears a demo's folder away once the demo has ended, even by SIGKILL."""

import shutil
import sys
from pathlib import Path

from pipeline.dev.stack import Stack, processes


def sweep(folder: Path) -> None:
    """Only Postgres is stopped gently, since a killed one leaves shared memory behind."""
    recorded = [processes.recorded(each) for each in folder.glob("*.pid") if each.stem != "postgres"]
    processes.kill([process for process in recorded if process])
    Stack(folder).down()
    shutil.rmtree(folder)


if __name__ == "__main__":
    sys.stdin.read()  # the demo holds the other end
    sweep(Path(sys.argv[1]))
