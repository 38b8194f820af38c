"""`fanline worker` and `fanline serve`."""

import os
import sys

import click


@click.command()
@click.argument("stages", nargs=-1, metavar="[STAGE]...")
def worker(stages: tuple[str, ...]) -> None:
    """Run the named stages, or all of them.

    The stages are posts, route, classify, deliver, bulk, celebrity, follows, backfill and cleanup.
    """
    os.execv(sys.executable, [sys.executable, "-P", "-m", "agents", *stages])


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback it needs FANLINE_API_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
def serve(host: str, port: int) -> None:
    """Serve feeds over HTTP."""
    import uvloop

    from pipeline import logs
    from pipeline.api import server
    from pipeline.config import load_settings

    settings = load_settings()
    logs.configure(settings.log_level)
    uvloop.run(server.serve(settings, server.bind(settings, host, port)))
