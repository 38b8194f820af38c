"""The live view's three panels: ordinary posts, lanes and the band."""

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from pipeline.dev.demo.board import Band, LaneLoad, duration, percentile
from pipeline.dev.demo.cast import Cast

_BARS = "▁▂▃▄▅▆▇█"
_TALLEST = 0.4  # seconds; fixed, so that rows can be compared
_RECENT = 30
_BAND_WIDTH = 44


def delays_panel(delays: dict[str, list[float]]) -> Panel:
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column(width=15)
    table.add_column(f"latest posts, 0 to {duration(_TALLEST)}", width=_RECENT)
    for name in ("median", "p95", "posts"):
        table.add_column(name, justify="right", min_width=6)
    for label, values in delays.items():
        if values:
            figures = (duration(percentile(values, share)) for share in (0.5, 0.95))
            table.add_row(label, _sparkline(values[-_RECENT:]), *figures, str(len(values)))
    return _panel(table, "Ordinary posts, commit to visible")


def lanes_panel(lanes: list[LaneLoad]) -> Panel:
    table = Table(box=None, header_style="dim", padding=(0, 1, 0, 0), pad_edge=False, expand=True)
    for lane in lanes:
        table.add_column(lane.stage, justify="right", min_width=6, no_wrap=True)
    table.add_row(*(_age(lane) for lane in lanes))
    return _panel(table, "Lanes, age of the oldest waiting record")


def band_panel(band: Band, cast: Cast) -> Panel:
    width = cast.pull_above - cast.push_below
    low, high = cast.push_below - width / 4, cast.pull_above + width / 4
    lower, upper, here = (
        round((followers - low) / (high - low) * _BAND_WIDTH)
        for followers in (cast.push_below, cast.pull_above, band.followers)
    )
    cells = [("━", "green" if n < lower else "magenta" if n > upper else "dim") for n in range(_BAND_WIDTH + 1)]
    cells[here] = ("●", "bold")
    mode = (" pulled ", "reverse magenta") if band.pulled else (" pushed ", "reverse green")
    track = Text.assemble(*cells, f"  {band.followers:>7,} followers  ", mode)
    scale = f"push < {cast.push_below:,}".ljust(_BAND_WIDTH // 2 + 1) + f"pull > {cast.pull_above:,}".rjust(22)
    return _panel(Group(track, Text(scale, "dim")), "The rising account")


def _sparkline(values: list[float]) -> Text:
    levels = (min(int(value / _TALLEST * len(_BARS)), len(_BARS) - 1) for value in values)
    return Text.assemble(*((_BARS[level], "yellow" if level == len(_BARS) - 1 else "green") for level in levels))


def _age(lane: LaneLoad) -> Text:
    if not lane.backlog:
        return Text("·", "dim")
    return Text(duration(lane.age), "bold yellow" if lane.age >= 0.5 else "green")


def _panel(body: RenderableType, title: str) -> Panel:
    return Panel(body, title=Text(title, "not dim bold"), title_align="left", border_style="dim", width=80)
