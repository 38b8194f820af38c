"""Restarting a Debezium task that has failed, which Kafka Connect never does by itself."""

import asyncio

from pipeline.errors import FanlineError
from pipeline.patience import warn_seldom
from pipeline.stores.backend import Backend
from pipeline.stores.kafka.connect import Connect

_EVERY_SECONDS = 3


async def keep_connector_running(backend: Backend) -> None:
    """Never returns. A team's own connector is left alone, as is one that was stopped or paused on purpose."""
    settings = backend.settings
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        try:
            if settings.connect_url and settings.cdc_slot is None:
                await _revive(backend, Connect(settings))
        except FanlineError as error:
            warn_seldom("could not check the connector", error=str(error))


async def _revive(backend: Backend, connect: Connect) -> None:
    slot = await backend.capture.slot()
    if slot is None or slot.lost:
        warn_seldom("changes are not flowing", error="the replication slot is gone. Run `fanline init`.")
    elif not slot.active and (status := await connect.status()) and status.state == "FAILED":
        warn_seldom("restarting the connector", error=status.reason, advice="if this repeats, run `fanline init`")
        await connect.restart_failed()
