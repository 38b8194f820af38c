"""A stack in a temporary folder, and the file that lets another terminal reach it."""

import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from pipeline.dev.stack import Stack
from pipeline.errors import FanlineError


@contextmanager
def throwaway_stack() -> Iterator[Stack]:
    """Not yet started. The sweeper goes to work when its input closes."""
    folder = tempfile.mkdtemp(prefix="fanline-demo-")
    sweeper = [sys.executable, "-P", "-m", "pipeline.dev.demo.sweeper", folder]
    with subprocess.Popen(sweeper, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield Stack(Path(folder))
        finally:
            process.communicate()
    if process.returncode:
        raise FanlineError(f"Could not clear the demo away. Run: fanline stack down --dir {folder}")


def write_shell_file(folder: Path, variables: Mapping[str, str]) -> Path:
    """It keeps the password out of the printed commands, and replaces the shell's own Fanline settings."""
    url = urlsplit(variables["FANLINE_POSTGRES_URL"])
    psql = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    exported = {**variables, **{f"PG{name}": value for name, value in psql.items()}, "PGDATABASE": url.path[1:]}
    lines = [
        r"unset PGSERVICE PGHOSTADDR PGSSLMODE $(env | sed -n 's/^\(FANLINE_[A-Z0-9_]*\)=.*/\1/p')",
        *(f"export {name}={shlex.quote(str(value))}" for name, value in exported.items()),
        f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"',
    ]
    path = folder / "env"
    path.touch(mode=0o600)
    path.write_text("\n".join(lines) + "\n")
    return path
