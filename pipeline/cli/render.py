"""Printing reports as text or JSON. Text is never interpreted as markup or as a terminal's control sequence."""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click
import msgspec
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.errors import FanlineError
from pipeline.ops import Progress

Report = TypeVar("Report")

_PLAIN_PROGRESS_SECONDS = 5
_UNWRAPPED = 10_000


def json_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--json`, passed as `as_json`. With it, a failure is printed as JSON too."""

    @functools.wraps(command)
    def reporting_failure(*args: Any, **options: Any) -> None:
        try:
            command(*args, **options)
        except FanlineError as error:
            if options["as_json"]:
                print_json({"ok": False, "error": str(error)})
            raise

    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(reporting_failure)


def show(report: Report, as_json: bool, draw: Callable[[Report], None], *, ok: bool = True) -> None:
    """Print a command's last report, and exit 1 unless it is `ok`."""
    print_report(report, as_json, draw, ok=ok)
    if not ok:
        sys.exit(1)


def print_report(report: Report, as_json: bool, draw: Callable[[Report], None], *, ok: bool) -> None:
    if as_json:
        print_json({"ok": ok, **msgspec.to_builtins(report)})
    else:
        draw(report)


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value).decode())


def say(line: str = "", style: str = "") -> None:
    _console().print(_text(line, style), soft_wrap=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Cells are shown with `str`, and None as a dash. With no `columns` there is no heading."""
    grid = Table(box=None, pad_edge=False, show_header=bool(columns))
    for column in columns:
        grid.add_column(_text(column), overflow="fold")
    for row in rows:
        grid.add_row(*(_text("-" if cell is None else str(cell)) for cell in row))
    console = _console()
    with console.capture() as drawn:
        console.print(grid)
    for line in drawn.get().splitlines():
        click.echo(line.rstrip(" "))


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """Show progress on stderr: a bar on a terminal, and otherwise a line every few seconds."""
    if not sys.stderr.isatty():
        yield _plain_progress(label)
        return
    columns = (*bars.Progress.get_default_columns(), bars.MofNCompleteColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _plain_progress(label: str) -> Progress:
    last = time.monotonic()

    def advance(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _PLAIN_PROGRESS_SECONDS:
            last = time.monotonic()
            click.echo(f"{label}: {done:,} of {total:,}", err=True)

    return advance


def _console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else _UNWRAPPED)


def _text(line: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in line), style)
