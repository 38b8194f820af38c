"""Commentary that scrolls, above a live view. Without a terminal there is only the commentary."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pipeline.dev.demo import gauges
from pipeline.dev.demo.board import Board, Line, Step, spread
from pipeline.dev.demo.cast import Cast


class Screen:
    def __init__(self, console: Console, cast: Cast) -> None:
        self._console, self._cast, self._started = console, cast, time.monotonic()
        self.board = Board(self._say)
        self._live = Live(console=console, get_renderable=self._view, refresh_per_second=6, transient=True)

    @contextmanager
    def live(self) -> Iterator[None]:
        self._print(Text.assemble(("Fanline", "bold cyan"), ": real Postgres, Debezium, Kafka and Redis, on loopback"))
        if self._console.is_interactive:
            self._live.start()
        try:
            yield
        finally:
            self._live.stop()

    def sum_up(self) -> None:
        self._live.stop()
        self._print(Text(f"\nMeasured on this machine, with everything sharing {os.cpu_count()} cores", "bold"))
        self._print(Text("  Ordinary posts, from the INSERT until a follower's feed shows it over HTTP"))
        rows = {f"  {label}": spread(delays) for label, delays in self.board.delays.items()} | self.board.figures
        for label, figure in rows.items():
            self._print(Text.assemble(f"  {label:<19}", (figure, "green")))

    def invite(self, page: str, commands: list[str]) -> None:
        self._print(Text.assemble(("\nStill running. ", "bold"), "Open ", (page, "bold cyan underline")))
        self._print(Text("or try this in another terminal:\n"))
        for command in commands:
            self._print(Text(f"  {command}", "cyan"))
        self._print(Text.assemble(("\nPress Ctrl-C here", "bold"), " to stop everything and remove its data."))

    def _say(self, kind: Line, text: str) -> None:
        clock = f"{time.monotonic() - self._started:4.0f} s  "
        self._print(Text.assemble((clock, "dim"), (text, "bold")) if kind == "step" else Text(f"{'':8}{text}"))

    def _print(self, text: Text) -> None:
        self._console.print(text, soft_wrap=True)

    def _view(self) -> RenderableType:
        """Called from Rich's own thread, so it works on copies."""
        step, band, lanes, delays = self.board.current, self.board.band, self.board.lanes, dict(self.board.delays)
        parts: list[RenderableType] = [_progress(step) if step else ""]
        if delays:
            parts.append(gauges.delays_panel({label: list(values) for label, values in delays.items()}))
        if delays and lanes:
            parts.append(gauges.lanes_panel(lanes))
        if band:
            parts.append(gauges.band_panel(band, self._cast))
        return Group(*parts)


def _progress(step: Step) -> Table:
    share = f"{min(1, step.done / step.total):4.0%}" if step.total else ""
    bar = ProgressBar(step.total, step.done, width=52, complete_style="cyan", pulse_style="cyan")
    row = Table.grid(padding=(0, 1))
    row.add_row(" " * 7, bar, share, Text(f"{time.monotonic() - step.started:.0f} s", "dim"))
    return row
