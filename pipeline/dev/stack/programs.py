"""Finds the system's programs and runs them."""

import os
import shutil
import signal
import subprocess
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import FanlineError

_TAIL_LINES = 20


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    cwd: Path
    account: tuple[int, int] | None = None  # user and group to drop to
    keep_open: tuple[int, ...] = ()

    def spawn(self, log: Path) -> subprocess.Popen[bytes]:
        """Start in a session of its own, out of reach of the terminal's signals."""
        user, group = self.account or (None, None)
        with log.open("ab") as output:
            return subprocess.Popen(
                self.arguments,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                user=user,
                group=group,
                extra_groups=[] if self.account else None,
                pass_fds=self.keep_open,
                start_new_session=True,
            )

    def run(self, log: Path, purpose: str) -> None:
        """Run the program to its end. An interruption kills its children too."""
        with self.spawn(log) as process:
            try:
                status = process.wait()
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if status != 0:
            raise failure(f"Could not {purpose}", log)


def find_program(name: str, package: str) -> Path:
    found = shutil.which(name)
    if found is None:
        raise FanlineError(f"{name} is not installed. Run: sudo apt-get install {package}")
    return Path(found).absolute()


def failure(what: str, log: Path) -> FanlineError:
    """Return an error that ends with the last lines of a log."""
    with log.open(errors="replace") as lines:
        tail = "".join(f"  {line}" for line in deque(lines, _TAIL_LINES))
    return FanlineError(f"{what}. The end of {log}:\n{tail.rstrip()}")
