"""The demo from start to end."""

import asyncio
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from pipeline.config.settings import Settings
from pipeline.dev.demo.cast import AUTHORS, FIRST_READER, Cast
from pipeline.dev.demo.check import check
from pipeline.dev.demo.interrupts import Interrupts
from pipeline.dev.demo.page import serve_page
from pipeline.dev.demo.scene import Scene, alongside
from pipeline.dev.demo.screen import Screen
from pipeline.dev.demo.setting import set_scene
from pipeline.dev.demo.story import ACTS
from pipeline.dev.demo.throwaway import throwaway_stack, write_shell_file
from pipeline.dev.stack.stack import SERVICES


def show(console: Console, interrupts: Interrupts, *, keep: bool) -> None:
    """However it ends, the services and their folder are gone when it does."""
    defaults = Settings()
    cast = Cast(defaults.pull_above, defaults.push_below)
    screen = Screen(console, cast)
    with screen.live(), throwaway_stack() as stack:
        with screen.board.step("Start the services", len(SERVICES)) as step, interrupts.allowed():

            def progress(message: str) -> None:
                step.done += "is ready" in message
                screen.board.note(message)

            stack.up(progress)
        interrupts.run(lambda: perform(stack.env(), stack.directory, cast, screen, keep=keep))


async def perform(variables: Mapping[str, str], folder: Path, cast: Cast, screen: Screen, *, keep: bool) -> None:
    """On any services. With `keep` it goes on until it is cancelled."""

    async def play(scene: Scene) -> None:
        for act in (*ACTS, check):
            await act(scene)
        screen.sum_up()

    async def stay(scene: Scene) -> None:
        async with serve_page(scene) as page:
            screen.invite(page, _things_to_try(write_shell_file(folder, variables), scene.client.server))
            await scene.watch()

    async with set_scene(variables, folder, cast, screen.board) as scene:
        await alongside(play(scene), scene.watch())
        if keep:
            with suppress(asyncio.CancelledError):  # the way it is meant to end
                await stay(scene)


def _things_to_try(shell_file: Path, server: str) -> list[str]:
    return [
        f". {shlex.quote(str(shell_file))}",
        f"""psql -c "INSERT INTO posts (author_id, body) VALUES ({AUTHORS[0]}, 'Hello from psql')\"""",
        "fanline wait",
        rf"curl -sSw '\n' '{server}/v1/users/{FIRST_READER}/feed?limit=3'",
        "fanline status",
    ]
