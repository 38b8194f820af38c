"""Setting the scene on given services: the graph, `init`, Fanline's processes and the cached feeds."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Any

import aiohttp

from pipeline.concurrency import for_each
from pipeline.config.settings import Settings
from pipeline.dev.demo.application import DemoApp
from pipeline.dev.demo.board import Board
from pipeline.dev.demo.cast import CELEBRITY, LARGE, WATCHERS, Cast, authors_of
from pipeline.dev.demo.children import Child, child
from pipeline.dev.demo.client import PATIENCE, Client, in_time
from pipeline.dev.demo.scene import Scene, alongside
from pipeline.ops import install
from pipeline.reader import FeedReader
from pipeline.retry import retry_outages
from pipeline.stores.postgres.database import Database
from pipeline.stores.redis.keys import Kind
from pipeline.topology import lanes

_FOLLOWS_A_STATEMENT = 20_000
_EARLIER_POSTS = 4
_HEAVY_STAGES = ("bulk", "follows", "backfill", "cleanup")


def _settings_from(variables: Mapping[str, str]) -> Settings:
    values: dict[str, Any] = {name.removeprefix("FANLINE_").lower(): value for name, value in variables.items()}
    return Settings(**values)


@asynccontextmanager
async def set_scene(variables: Mapping[str, str], folder: Path, cast: Cast, board: Board) -> AsyncIterator[Scene]:
    """`variables` are the `FANLINE_*` settings, naming an empty database. Logs go in `folder`."""
    settings = _settings_from(variables)
    async with AsyncExitStack() as exits:
        db = await Database.open(settings.address("postgres_url"), size=6, timeout=PATIENCE)
        app = DemoApp(exits.enter_context(closing(db)))
        await _load(app, settings, cast, board)
        with board.step("Run fanline init, worker and serve", 3) as step:
            await install.install(settings, install.Options(), lambda _: None)
            step.done += 1
            server, *workers = children = _start(exits, variables, folder, settings)
            client = await _client(await exits.enter_async_context(aiohttp.ClientSession()), server, workers)
            step.done += 1
            await alongside(client.until_ready(), *(each.watch() for each in children))
        board.note(f"two workers: one for {', '.join(_HEAVY_STAGES)}; one for the rest")
        reader = await exits.enter_async_context(FeedReader(settings))
        scene = Scene(cast, board, app, reader, client, children)
        await alongside(_build_feeds(scene), scene.watch())
        yield scene


async def _load(app: DemoApp, settings: Settings, cast: Cast, board: Board) -> None:
    """Before `init`, so that none of it goes through Debezium."""
    accounts, audiences = cast.accounts(), cast.audiences()
    pairs = [(reader, author) for author, readers in audiences.items() for reader in readers]

    async def load_from(start: int) -> None:
        await app.load_follows(batch := pairs[start : start + _FOLLOWS_A_STATEMENT])
        step.done += len(batch)

    with board.step("Load a social graph into Postgres", len(pairs)) as step:
        await app.create(settings, accounts)
        await for_each(range(0, len(pairs), _FOLLOWS_A_STATEMENT), load_from, 2)
        await app.load_history(list(audiences), _EARLIER_POSTS)
        for reader in cast.active[5::7]:
            await app.block(reader, LARGE[-1])
            await app.mute(reader, authors_of(reader)[0])
        await app.analyse()
    board.note(f"{sum(map(len, accounts.values())):,} accounts and {len(pairs):,} follows")


def _start(exits: AsyncExitStack, variables: Mapping[str, str], folder: Path, settings: Settings) -> list[Child]:
    """The server first, then the workers."""
    commands = {
        "serve": ["serve", "--port", "0"],
        "worker": [
            "worker",
            *(name for name, lane in lanes(settings).items() if not lane.stage.is_among(_HEAVY_STAGES)),
        ],
        "heavy-worker": ["worker", *_HEAVY_STAGES],
    }
    variables = {**variables, "FANLINE_WORKER_PORT": "0"}
    return [exits.enter_context(child(variables, folder, name, *words)) for name, words in commands.items()]


async def _client(http: aiohttp.ClientSession, server: Child, workers: list[Child]) -> Client:
    async with in_time("the workers and the server to start"):
        url = (await server.logged("serving feeds"))["url"]
        ports = [(await worker.logged("serving probes"))["port"] for worker in workers]
    return Client(http, url, [f"http://127.0.0.1:{port}" for port in ports])


async def _build_feeds(scene: Scene) -> None:
    """Only a read builds a feed. The celebrity posts first, which is when Fanline classifies an account."""
    readers = [*WATCHERS, *scene.cast.active]

    async def read(reader: int) -> None:
        async with in_time(f"the feed of user {reader}"):
            while (await retry_outages(lambda: scene.reader.read(reader, limit=1, ids_only=True))).source == "database":
                await asyncio.sleep(0.1)  # Redis was slow to answer, so no feed was built
        step.done += 1

    with scene.board.step(f"{len(readers):,} readers open their feeds", len(readers)) as step:
        await scene.app.post(CELEBRITY, "Hello, everyone")
        await scene.catch_up()
        await for_each(readers, read, 16)
        cached = await scene.reader.cache.writes.existing(Kind.FEED, readers)
    scene.board.note(f"{len(cached):,} feeds are now in Redis; those who have not read cost no writes")
