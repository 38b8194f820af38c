"""Managing background processes through pid files, so that they can outlive the command that started them."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pipeline.dev.stack.programs import Command
from pipeline.errors import FanlineError

_POLL_SECONDS = 0.05
_KILL_SECONDS = 30
# Boot time is known only to the second, so two readings of one start time can differ by that much.
_START_TOLERANCE_SECONDS = 1.5


def detach(command: Command, log: Path, pid_file: Path) -> None:
    with uninterrupted():
        child = command.spawn(log)
        record(child.pid, pid_file)
        threading.Thread(target=child.wait, name=f"reap-{child.pid}", daemon=True).start()


def record(pid: int, pid_file: Path) -> None:
    pid_file.write_text(f"{pid} {_started(psutil.Process(pid))}\n")


def recorded(pid_file: Path) -> psutil.Process | None:
    """Return the process in a pid file, unless it has ended or its id now belongs to another."""
    try:
        pid, started = pid_file.read_text().split()
        process = psutil.Process(int(pid))
        same = abs(_started(process) - float(started)) < _START_TOLERANCE_SECONDS
    except (FileNotFoundError, ValueError, psutil.NoSuchProcess):
        return None
    return process if same and is_alive(process) else None


def is_alive(process: psutil.Process) -> bool:
    """Return whether a process runs. A zombie counts as dead only once its threads, which hold its ports, are gone."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def send(process: psutil.Process, signum: signal.Signals) -> None:
    with suppress(psutil.NoSuchProcess):
        process.send_signal(signum)


def kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        send(process, signal.SIGKILL)
    if not wait_until(lambda: not any(map(is_alive, processes)), _KILL_SECONDS):
        survivors = ", ".join(str(process.pid) for process in processes if is_alive(process))
        raise FanlineError(f"Process {survivors} is still there {_KILL_SECONDS} s after SIGKILL.")


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends. A signal mask is not used, since children would inherit it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handlers = {
        signum: signal.signal(signum, lambda received, _: held.append(received))
        for signum in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signum, handler in handlers.items():
            signal.signal(signum, handler)
        if held:
            signal.raise_signal(held[0])


def _started(process: psutil.Process) -> float:
    """Return a process's start time in seconds from boot, which setting the clock does not change."""
    return process.create_time() - psutil.boot_time()
