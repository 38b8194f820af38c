"""Serving `/metrics` for as long as a command runs."""

from contextlib import AbstractAsyncContextManager

import click

from pipeline.api.probes import serve_probes

PORT = click.IntRange(0, 65535)

host_option = click.option("--host", default="127.0.0.1", show_default=True, help="Where to serve the metrics.")


def exporting(host: str, port: int) -> AbstractAsyncContextManager[None]:
    """It is always ready: an outage is what its metrics are there to report."""

    async def no_problems() -> list[str]:
        return []

    return serve_probes(host, port, no_problems, tries=1)
