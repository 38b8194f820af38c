"""The demo's terminal output: progress lines above live panels. Without a terminal it prints only the lines."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pipeline.dev.demo.results import Band, LaneLoad, Line, Results, Step, describe_delays, duration, percentile
from pipeline.dev.demo.workload import Workload

_BARS = "▁▂▃▄▅▆▇█"
_MAX_BAR_SECONDS = 0.4  # seconds; fixed, so that rows can be compared
_RECENT = 30
_BAND_WIDTH = 44


class Screen:
    def __init__(self, console: Console, workload: Workload) -> None:
        self._console, self._cast, self._started = console, workload, time.monotonic()
        self.results = Results(self._say)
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

    def print_summary(self) -> None:
        self._live.stop()
        self._print(Text(f"\nMeasured on this machine, with everything sharing {os.cpu_count()} cores", "bold"))
        self._print(Text("  Ordinary posts, from the INSERT until a follower's feed shows it over HTTP"))
        rows = {
            f"  {label}": describe_delays(delays) for label, delays in self.results.delays.items()
        } | self.results.figures
        for label, figure in rows.items():
            self._print(Text.assemble(f"  {label:<19}", (figure, "green")))

    def print_instructions(self, page: str, commands: list[str]) -> None:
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
        """Draw the live panels. Rich calls this from its own thread, so it works on copies."""
        step, band, lanes, delays = (
            self.results.current,
            self.results.band,
            self.results.lanes,
            dict(self.results.delays),
        )
        parts: list[RenderableType] = [_progress(step) if step else ""]
        if delays:
            parts.append(_delays_panel({label: list(values) for label, values in delays.items()}))
        if delays and lanes:
            parts.append(_lanes_panel(lanes))
        if band:
            parts.append(_band_panel(band, self._cast))
        return Group(*parts)


def _progress(step: Step) -> Table:
    share = f"{min(1, step.done / step.total):4.0%}" if step.total else ""
    bar = ProgressBar(step.total, step.done, width=52, complete_style="cyan", pulse_style="cyan")
    row = Table.grid(padding=(0, 1))
    row.add_row(" " * 7, bar, share, Text(f"{time.monotonic() - step.started:.0f} s", "dim"))
    return row


def _delays_panel(delays: dict[str, list[float]]) -> Panel:
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column(width=15)
    table.add_column(f"latest posts, 0 to {duration(_MAX_BAR_SECONDS)}", width=_RECENT)
    for name in ("median", "p95", "posts"):
        table.add_column(name, justify="right", min_width=6)
    for label, values in delays.items():
        if values:
            figures = (duration(percentile(values, share)) for share in (0.5, 0.95))
            table.add_row(label, _sparkline(values[-_RECENT:]), *figures, str(len(values)))
    return _panel(table, "Ordinary posts, commit to visible")


def _lanes_panel(lanes: list[LaneLoad]) -> Panel:
    table = Table(box=None, header_style="dim", padding=(0, 1, 0, 0), pad_edge=False, expand=True)
    for lane in lanes:
        table.add_column(lane.stage, justify="right", min_width=6, no_wrap=True)
    table.add_row(*(_age(lane) for lane in lanes))
    return _panel(table, "Lanes, age of the oldest waiting record")


def _band_panel(band: Band, workload: Workload) -> Panel:
    width = workload.pull_above - workload.push_below
    low, high = workload.push_below - width / 4, workload.pull_above + width / 4
    lower, upper, here = (
        round((followers - low) / (high - low) * _BAND_WIDTH)
        for followers in (workload.push_below, workload.pull_above, band.followers)
    )
    cells = [("━", "green" if n < lower else "magenta" if n > upper else "dim") for n in range(_BAND_WIDTH + 1)]
    cells[here] = ("●", "bold")
    mode = (" pulled ", "reverse magenta") if band.pulled else (" pushed ", "reverse green")
    track = Text.assemble(*cells, f"  {band.followers:>7,} followers  ", mode)
    scale = f"push < {workload.push_below:,}".ljust(_BAND_WIDTH // 2 + 1) + f"pull > {workload.pull_above:,}".rjust(22)
    return _panel(Group(track, Text(scale, "dim")), "The rising account")


def _sparkline(values: list[float]) -> Text:
    levels = (min(int(value / _MAX_BAR_SECONDS * len(_BARS)), len(_BARS) - 1) for value in values)
    return Text.assemble(*((_BARS[level], "yellow" if level == len(_BARS) - 1 else "green") for level in levels))


def _age(lane: LaneLoad) -> Text:
    if not lane.backlog:
        return Text("·", "dim")
    return Text(duration(lane.age), "bold yellow" if lane.age >= 0.5 else "green")


def _panel(body: RenderableType, title: str) -> Panel:
    return Panel(body, title=Text(title, "not dim bold"), title_align="left", border_style="dim", width=80)
