"""Each box's probes and missed nights, by model, as a table and as a page."""

import math
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from twoclocks.durations import format_time
from twoclocks.ledger.files import Row
from twoclocks.probe.host import describe
from twoclocks.probe.nights import missed
from twoclocks.probe.noise import ms
from twoclocks.probe.records import Probes, result
from twoclocks.probe.show import CAVEAT, errors
from twoclocks.report.page import render_page
from twoclocks.report.wording import Table
from twoclocks.tables import aligned

Entry = dict[str, Any]
Target = tuple[str, str] | None
"""A model and its endpoint, or None for the host alone."""
_NO_PROBE = "No probe ran when it was due. Check that the worker and the control plane are up."
_HEADER = ["UTC", "probe", "diagnosis", "live errors", "replay errors", "live p90", "replay p90", "inference"]


@dataclass(frozen=True)
class Column:
    """One probe in a plot, in milliseconds: a bar of two parts, and perhaps a dot."""

    lower: float
    upper: float
    dot: float | None
    title: str


@dataclass(frozen=True)
class Plot:
    """A bar chart with a column for each entry. `legend` names the lower part, upper part and dot."""

    title: str
    subtitle: str
    legend: tuple[str, ...]
    columns: list[Column | None]

    @property
    def top(self) -> float:
        """A round number, with a round half, above every column."""
        tallest = max(1.0, *(max(c.lower + c.upper, c.dot or 0) for c in self.columns if c))
        unit = 10.0 ** math.floor(math.log10(tallest))
        return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= tallest)


@dataclass(frozen=True)
class Series:
    """One box's probes of one target, and the nights on which they were missed. Oldest first."""

    target: Target
    entries: list[Entry]

    @property
    def title(self) -> str:
        return " at ".join(self.target) if self.target else "the host alone"


@dataclass(frozen=True)
class Box:
    """One machine's history, with a series for each target."""

    name: str
    series: list[Series]

    @property
    def entries(self) -> list[Entry]:
        """Those of every series, oldest first."""
        return sorted(
            (entry for each in self.series for entry in each.entries), key=lambda entry: entry["at"]
        )


def history(probes: Probes, now: float, last: int, box: str | None = None) -> list[Box]:
    """The `last` entries for each box and target. A missed night has only `box`, `at` and `outcome`."""
    placed = [(_target(probe), result(probe)) for probe in probes.probes(box)]
    placed += [
        (_scheduled_target(probes.probes(name), due), {"box": name, "at": due, "outcome": "missed"})
        for due, name in missed(probes.rows, now, last)
        if box in (None, name)
    ]
    boxes: dict[str, dict[Target, list[Entry]]] = {}
    for target, entry in sorted(placed, key=lambda pair: pair[1]["at"]):
        boxes.setdefault(entry["box"], {}).setdefault(target, []).append(entry)
    return [
        Box(name, [Series(target, entries[-last:]) for target, entries in targets.items()])
        for name, targets in sorted(boxes.items())
    ]


def series_as_json(boxes: list[Box]) -> list[dict[str, Any]]:
    """Each box and model, with how its latest entry ended and all its entries, newest first."""
    return [
        {
            "box": box.name,
            **dict(zip(("model", "endpoint"), series.target or (None, None), strict=True)),
            "outcome": series.entries[-1]["outcome"],
            "message": _cause(series.entries[-1]),
            "entries": series.entries[::-1],
        }
        for box in boxes
        for series in box.series
    ]


def history_text(boxes: list[Box]) -> str:
    paragraphs = []
    for box in boxes:
        for series in box.series:
            table = _table(box, series)
            paragraphs.append(
                [table.title, *aligned([table.header, *table.rows], left=3), *_failures(series)]
            )
        if changes := _changes(box.entries):
            paragraphs.append([f"Changes on {box.name}", *changes])
    return "\n\n".join(map("\n".join, paragraphs)) or "No probe has run yet. Run `twoclocks probe`."


def history_page(boxes: list[Box], **shell: Any) -> str:
    source = (files("twoclocks.probe") / "history.html").read_text(encoding="utf-8")
    parts: dict[str, Any] = {
        "latency_plot": _latency_plot,
        "host_plot": _host_plot,
        "table_of": _table,
        "failures": _failures,
        "changes": _changes,
        "cause": _cause,
        "minute": _minute,
        "ms": ms,
    }
    return "".join(render_page(source, boxes=boxes, caveat=CAVEAT, **parts, **shell))


def _minute(entry: Entry) -> str:
    return format_time(entry["at"])[:16]


def _cause(entry: Entry) -> str:
    return str(entry.get("message", _NO_PROBE))


def _target(probe: Row) -> Target:
    return (noise["model"], noise["endpoint"]) if (noise := probe["noise"]) else None


def _scheduled_target(probes: list[Row], due: float) -> Target:
    """What a missed night would have probed: as the scheduled probe before it did, or else the one after."""
    scheduled = [probe for probe in probes if probe["due"] is not None]
    nearest = [probe for probe in scheduled if probe["due"] < due][-1:] or scheduled[:1]
    return _target(nearest[0]) if nearest else None


def _table(box: Box, series: Series) -> Table:
    """Newest first."""
    header, rows = _HEADER if series.target else _HEADER[:3], []
    for entry in reversed(series.entries):
        row = [_minute(entry), str(entry.get("probe", "-")), entry.get("diagnosis", "missed")]
        if noise := entry.get("noise"):
            live, replay, estimate = noise["live"], noise["replay"], noise["estimate"] or {}
            row += [errors(live), errors(replay), ms(live["p90_ms"]), ms(replay["p90_ms"])]
            row.append(ms(estimate.get("inference_ms")))
        rows.append(row + [""] * (len(header) - len(row)))
    return Table(f"{box.name}: {series.title}", header, rows)


def _failures(series: Series) -> list[str]:
    """Why each probe that failed or was deferred did so, newest first."""
    return [
        f"{_minute(entry)}, probe {entry['probe']} {entry['outcome']}: {entry['message']}"
        for entry in reversed(series.entries)
        if entry["outcome"] in ("failed", "deferred")
    ]


def _changes(entries: list[Entry]) -> list[str]:
    return [
        f"{_minute(entry)}, probe {entry['probe']}: {', '.join(describe(entry['changed']))}"
        for entry in reversed(entries)
        if entry.get("changed")
    ]


def _latency_plot(series: Series) -> Plot:
    legend = ("transport and queue, p50", "inference, p50", "live p90")
    return Plot("Latency", "of answered calls", legend, [_latency(entry) for entry in series.entries])


def _host_plot(box: Box) -> Plot:
    columns = [_workloads(entry["baseline"]) if "baseline" in entry else None for entry in box.entries]
    return Plot("Host", "the quicker of two timings", ("CPU workload", "small files"), columns)


def _latency(entry: Entry) -> Column | None:
    if not (estimate := (entry.get("noise") or {}).get("estimate")):
        return None
    transport, inference = estimate["transport_and_queue_ms"], estimate["inference_ms"]
    p90 = entry["noise"]["live"]["p90_ms"]
    return Column(transport, inference, p90, f"{ms(transport)} + {ms(inference)}, p90 {ms(p90)}")


def _workloads(baseline: dict[str, Any]) -> Column:
    cpu, small_files = min(baseline["cpu_ms"]), min(baseline["files_ms"])
    return Column(cpu, small_files, None, f"CPU {ms(cpu)}, small files {ms(small_files)}")
