"""Options that several commands share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])


def timeout_option(
    default: float, least: float, most: float | None = None, text: str | None = None
) -> Callable[[Function], Function]:
    kind = click.FloatRange(least, most)
    return click.option(
        "--timeout", type=kind, default=default, show_default=True, metavar="SECONDS", help=text, callback=_a_number
    )


def _a_number(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if math.isnan(value):
        raise click.BadParameter("nan is not a number of seconds.")
    return value
