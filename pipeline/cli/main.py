"""The `fanline` command. Each subcommand's module is imported only when it runs, so help is instant."""

import importlib
import os
import sys

import click

from pipeline.errors import FanlineError, UsageError

# name: (module under pipeline.cli, one-line help)
COMMANDS = {
    "stack": ("stack", "Run Postgres, Redis, Kafka and Debezium locally."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"pipeline.cli.{COMMANDS[cmd_name][0]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=_LazyGroup)
@click.version_option(package_name="fanline")
@click.option("--config", metavar="FILE", help="TOML settings file. Default: $FANLINE_CONFIG.")
def cli(config: str | None) -> None:
    """Home feeds that survive a celebrity."""
    if config:
        os.environ["FANLINE_CONFIG"] = config


def main() -> None:
    try:
        cli(prog_name="fanline")
    except FanlineError as error:
        click.echo(f"fanline: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
