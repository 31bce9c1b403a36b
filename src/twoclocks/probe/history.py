"""Each box's probes and missed nights, as a table and as a page."""

import math
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from twoclocks.clock import format_time
from twoclocks.probe.host import describe
from twoclocks.probe.nights import missed
from twoclocks.probe.noise import ms
from twoclocks.probe.records import ProbeBook, result
from twoclocks.probe.show import CAVEAT, errors
from twoclocks.report.page import render_page
from twoclocks.report.text import aligned
from twoclocks.report.wording import Table

Entry = dict[str, Any]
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
    """`columns` has a place for each of the box's entries. `legend` names the lower part, upper part and dot."""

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


def history(book: ProbeBook, now: float, last: int, box: str | None = None) -> dict[str, list[Entry]]:
    """The `last` entries of each box, oldest first. A missed night has only `box`, `at` and `outcome`."""
    gaps = [{"box": name, "at": due, "outcome": "missed"} for due, name in missed(book.rows, now, last)]
    boxes: dict[str, list[Entry]] = {}
    for entry in sorted([*map(result, book.probes()), *gaps], key=lambda entry: entry["at"]):
        if box in (None, entry["box"]):
            boxes.setdefault(entry["box"], []).append(entry)
    return {name: entries[-last:] for name, entries in sorted(boxes.items())}


def history_text(boxes: dict[str, list[Entry]]) -> str:
    paragraphs = []
    for box, entries in boxes.items():
        for table in _tables(box, entries):
            paragraphs.append([table.title, *aligned([table.header, *table.rows], left=3)])
        if changes := _changes(entries):
            paragraphs.append([f"Changes on {box}", *changes])
    return "\n\n".join(map("\n".join, paragraphs)) or "No probe has run yet. Run `twoclocks probe`."


def history_page(boxes: dict[str, list[Entry]]) -> str:
    source = (files("twoclocks.probe") / "history.html").read_text(encoding="utf-8")
    parts: dict[str, Any] = {
        "plots": _plots,
        "tables": _tables,
        "changes": _changes,
        "minute": _minute,
        "ms": ms,
    }
    return "".join(render_page(source, boxes=boxes, caveat=CAVEAT, **parts))


def _minute(entry: Entry) -> str:
    return format_time(entry["at"])[:16]


def _target(entry: Entry) -> tuple[str, str] | None:
    return (noise["model"], noise["endpoint"]) if (noise := entry.get("noise")) else None


def _tables(box: str, entries: list[Entry]) -> list[Table]:
    """One for each model. A missed night is listed with the probe before it, or else the one after."""
    tables: dict[tuple[str, str] | None, Table] = {}
    target = _target(next((entry for entry in entries if entry["outcome"] != "missed"), {}))
    for entry in entries:
        row = [_minute(entry), "-", "missed"]
        if entry["outcome"] != "missed":
            target, row[1:] = _target(entry), [str(entry["probe"]), entry["diagnosis"]]
        if noise := entry.get("noise"):
            live, replay, estimate = noise["live"], noise["replay"], noise["estimate"] or {}
            row += [errors(live), errors(replay), ms(live["p90_ms"]), ms(replay["p90_ms"])]
            row.append(ms(estimate.get("inference_ms")))
        title = f"{box}: {' at '.join(target) if target else 'the host alone'}"
        table = tables.setdefault(target, Table(title, _HEADER if target else _HEADER[:3], []))
        table.rows.append(row + [""] * (len(table.header) - len(row)))
    return list(tables.values())


def _changes(entries: list[Entry]) -> list[str]:
    return [
        f"{_minute(entry)}, probe {entry['probe']}: {', '.join(describe(entry['changed']))}"
        for entry in entries
        if entry.get("changed")
    ]


def _plots(entries: list[Entry]) -> list[Plot]:
    legend = ("transport and queue, p50", "inference, p50", "live p90")
    plots = [
        Plot(*target, legend, [_latency(entry) if _target(entry) == target else None for entry in entries])
        for target in dict.fromkeys(filter(None, map(_target, entries)))
    ]
    workloads = [_workloads(entry["baseline"]) if "baseline" in entry else None for entry in entries]
    plots.append(Plot("Host", "the quicker of two timings", ("CPU workload", "small files"), workloads))
    return [plot for plot in plots if any(plot.columns)]


def _latency(entry: Entry) -> Column | None:
    if not (estimate := entry["noise"]["estimate"]):
        return None
    transport, inference = estimate["transport_and_queue_ms"], estimate["inference_ms"]
    p90 = entry["noise"]["live"]["p90_ms"]
    return Column(transport, inference, p90, f"{ms(transport)} + {ms(inference)}, p90 {ms(p90)}")


def _workloads(baseline: dict[str, Any]) -> Column:
    cpu, small_files = min(baseline["cpu_ms"]), min(baseline["files_ms"])
    return Column(cpu, small_files, None, f"CPU {ms(cpu)}, small files {ms(small_files)}")
