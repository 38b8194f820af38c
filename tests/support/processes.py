"""Fanline's commands as child processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import eventually

FANLINE = str(Path(sys.executable).with_name("fanline"))


def environment(variables):
    return {key: value for key, value in os.environ.items() if not key.startswith("FANLINE_")} | variables


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


async def run(variables, *args):
    process = await asyncio.create_subprocess_exec(
        FANLINE, *map(str, args), env=environment(variables), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        out, err = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    return Result(process.returncode, out.decode(), err.decode())


class Process:
    """A worker or a server, with its log in a file. `module` is run in place of `fanline`."""

    def __init__(self, variables, log, *args, module=None):
        self._log = log
        command = [sys.executable, "-m", module] if module else [FANLINE]
        with log.open("wb") as file:
            self.popen = subprocess.Popen([*command, *args], env=environment(variables), stdout=file, stderr=file)
        self.pid = self.popen.pid

    @property
    def log(self):
        return self._log.read_text()

    @property
    def alive(self):
        return self.popen.poll() is None

    def logged(self, event):
        lines = [json.loads(line) for line in self.log.splitlines() if line.startswith("{") and line.endswith("}")]
        return [line for line in lines if line.get("event") == event]

    async def until_logged(self, event):
        await eventually(lambda: self.logged(event) or not self.alive)
        assert self.logged(event), self.log
        return self.logged(event)[0]

    async def probes_url(self):
        return f"http://127.0.0.1:{(await self.until_logged('serving probes'))['port']}"

    async def exit_code(self, timeout=40):
        await eventually(lambda: not self.alive, timeout)
        return self.popen.returncode

    async def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        return await self.exit_code()

    def kill(self):
        self.popen.kill()
        self.popen.wait()
