"""`fanline stack`: the local services."""

import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from pipeline.dev.stack import Stack
from pipeline.errors import FanlineError

_directory = click.option(
    "--dir",
    "directory",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the stack's data, settings and logs.",
)


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FanlineError(f"Cannot manage the stack: {error}") from error


@click.group()
@click.pass_context
def stack(ctx: click.Context) -> None:
    """Run Postgres, Redis, Kafka and Kafka Connect with Debezium on free loopback ports."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    ctx.with_resource(_translate_os_errors())


@stack.command()
@_directory
@click.option("--redis-cluster", is_flag=True, help="Three masters with a replica each: redis-1 to redis-6.")
def up(directory: Path, redis_cluster: bool) -> None:
    """Start the services and wait until they are ready. Safe to repeat."""
    Stack(directory).up(lambda message: click.echo(message, err=True), redis_cluster)
    click.echo(f'To use it: eval "$(fanline stack env --dir {shlex.quote(str(directory))})"', err=True)


@stack.command()
@_directory
def env(directory: Path) -> None:
    """Print the services' addresses as shell exports."""
    for name, value in Stack(directory).env().items():
        click.echo(f"export {name}={shlex.quote(value)}")


@stack.command()
@_directory
def down(directory: Path) -> None:
    """Stop the services. Ports and data are kept."""
    Stack(directory).down()


@stack.command()
@click.argument("service")
@_directory
def kill(service: str, directory: Path) -> None:
    """SIGKILL a service: postgres, redis, kafka or connect."""
    Stack(directory).kill(service)


@stack.command()
@click.argument("service")
@_directory
def start(service: str, directory: Path) -> None:
    """Start a stopped service and wait until it is ready."""
    Stack(directory).start(service)
