"""Pinning an author's mode, and pausing a stage. Workers read both from Postgres."""

from typing import Literal

import msgspec

from pipeline.config.loading import nearest
from pipeline.errors import FanlineError, UsageError
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.controls import Controls
from pipeline.stores.postgres.users import may_exist
from pipeline.topology import STAGES


class Pin(msgspec.Struct):
    author_id: str
    mode: Literal["push", "pull"]
    pinned: bool


class Pause(msgspec.Struct):
    stage: str
    paused: bool
    all_paused: list[str]


async def pin(backend: Backend, author_id: str, *, pulled: bool) -> Pin:
    author = backend.postgres.queries.layout.user_ids.parse_given(author_id, "author id")
    if not await may_exist(backend.postgres.db, backend.postgres.queries.sql, author):
        raise FanlineError(f"there is no user {author}, so nothing was pinned. Check the id.")
    await _controls(backend).pin(author, pulled=pulled)
    return Pin(str(author), "pull" if pulled else "push", pinned=True)


async def unpin(backend: Backend, author_id: str) -> Pin:
    """The mode stays as it is until the author's next posts are classified."""
    author = backend.postgres.queries.layout.user_ids.parse_given(author_id, "author id")
    await _controls(backend).unpin(author)
    return Pin(str(author), "pull" if await backend.postgres.modes.pulled_among([author]) else "push", pinned=False)


def check_stage(stage: str) -> None:
    if stage not in (known := STAGES):
        raise UsageError(f"`{stage[:80]}` is not a stage. {nearest(stage, known)} The stages: {', '.join(known)}.")


async def set_paused(backend: Backend, stage: str, *, paused: bool) -> Pause:
    check_stage(stage)
    return Pause(stage, paused, await _controls(backend).set_paused(stage, paused=paused))


def _controls(backend: Backend) -> Controls:
    return Controls(backend.postgres.db, backend.settings.namespace)
