"""A trend as a table and a plot, for a terminal and as a page."""

from collections.abc import Iterator
from typing import Any

from twoclocks.cost import format_dollars
from twoclocks.durations import format_duration, format_minute
from twoclocks.report.page import asset, render_page
from twoclocks.report.wording import Table
from twoclocks.results.trend import Point, Series, Trend
from twoclocks.tables import aligned
from twoclocks.text import percent, printable, span

PLOT_COLUMNS = 31
_KEY = "o is the rate, - its 95% interval, and x a rate that is not comparable with the one above it."


def series_table(trend: Trend, series: Series) -> Table:
    sweeps, rows = {sweep["sweep"]: sweep for sweep in trend["sweeps"]}, []
    for point in series["points"]:
        sweep = sweeps[point["sweep"]]
        variant = sweep["variants"][series["variant"]]
        latency_s, dollars = variant["latency_s"]["p50"], variant["dollars"]
        rows.append(
            [
                *(point["sweep"], format_minute(sweep["started_at"])),
                f"{point['scored']:,} of {point['scheduled']:,}",
                *(percent(point["mean"]), span(point["mean_interval"])),
                "-" if latency_s is None else format_duration(latency_s),
                "-" if dollars is None else format_dollars(dollars),
                ", ".join(point["marks"]),
            ]
        )
    numeric = any(point["mean"] != point["pass_rate"] for point in series["points"])
    header = ["sweep", "started (UTC)", "scored", "mean" if numeric else "rate", "95% interval"]
    return Table(f"{series['variant']}, by {series['scorer']}", [*header, "p50", "dollars", "marks"], rows)


def notes(trend: Trend) -> list[str]:
    changes = [
        f"{sweep['sweep']}: {change['message']}" for sweep in trend["sweeps"] for change in sweep["changes"]
    ]
    return changes + [f"{name} is left out: {why}" for name, why in trend["unreadable"].items()]


def _axis(series: Series) -> tuple[float, float]:
    """The tenths between which all the intervals lie."""
    ends = [end for point in series["points"] for end in point["mean_interval"] or ()] or [0, 1]
    low = min(int(min(ends) * 10), 9)
    return low / 10, max(-(-max(ends) * 10 // 1), low + 1) / 10


def _shares(point: Point, axis: tuple[float, float]) -> list[float] | None:
    """Where on the axis the point's mean and the two ends of its interval lie."""
    if point["mean"] is None or point["mean_interval"] is None:
        return None
    return [(value - axis[0]) / (axis[1] - axis[0]) for value in (point["mean"], *point["mean_interval"])]


def _plot_line(point: Point, axis: tuple[float, float], first: bool) -> str:
    line = [" "] * PLOT_COLUMNS
    if shares := _shares(point, axis):
        at, low, high = (round(share * (PLOT_COLUMNS - 1)) for share in shares)
        line[low : high + 1] = "-" * (high + 1 - low)
        line[at] = "o" if point["joined"] or (first and not point["marks"]) else "x"
    return f"|{''.join(line)}|"


def render_text(trend: Trend) -> str:
    paragraphs = []
    for series in trend["series"]:
        table, axis = series_table(trend, series), _axis(series)
        low, high = (f"{end:.0%}" for end in axis)
        plot = [low + high.rjust(PLOT_COLUMNS + 2 - len(low))]
        plot += (_plot_line(point, axis, n == 0) for n, point in enumerate(series["points"]))
        rows = [table.header, *table.rows]
        lines = aligned([[*row[:-1], drawn] for row, drawn in zip(rows, plot, strict=True)])
        marked = (f"{line}  {row[-1]}".rstrip() for line, row in zip(lines[1:], table.rows, strict=True))
        paragraphs.append([table.title, lines[0], *marked])
    return printable("\n\n".join("\n".join(lines) for lines in [*paragraphs, [_KEY, *notes(trend)]]))


def render_html(trend: Trend, **shell: Any) -> Iterator[str]:
    places = {sweep["sweep"]: (n + 0.5) / len(trend["sweeps"]) for n, sweep in enumerate(trend["sweeps"])}

    def plot(series: Series) -> dict[str, Any]:
        axis = _axis(series)
        dots = [
            {"x": places[point["sweep"]], "y": [1 - share for share in shares], "point": point}
            for point in series["points"]
            if (shares := _shares(point, axis))
        ]
        return {"axis": axis, "dots": dots, "table": series_table(trend, series)}

    plots = list(map(plot, trend["series"]))
    return render_page(
        asset("trend.html"), names=list(places), plots=plots, notes=notes(trend), percent=percent, **shell
    )
