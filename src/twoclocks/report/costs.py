"""Latency, tokens and dollars, in the words and tables that every form of the report shares."""

from collections.abc import Iterator
from dataclasses import replace

from twoclocks.cost import format_dollars
from twoclocks.report.wording import Table
from twoclocks.results.summary_types import Figures, Summary, VariantSummary
from twoclocks.text import count, excerpt

NOT_METERED, UNKNOWN = "not metered", "unknown"
_SOURCES = {
    "sweep": "the sweep's prices",
    "provider": "the provider's replies",
    "table": "list prices from genai-prices, even on a free tier",
}


def with_costs(table: Table, summary: Summary) -> Table:
    """A table whose rows start with a variant's name, with the cost columns that say something.

    Only a variant's first row gets figures.
    """
    cells = {name: _variant_cells(variant) for name, variant in summary["variants"].items()}
    if not any(variant["answers"] for variant in summary["variants"].values()):
        return table
    silent = {"-", "0", UNKNOWN}
    always = ("calls", "dollars")
    shown = [
        column
        for column in next(iter(cells.values()))
        if {own[column] for own in cells.values()} - ({"-"} if column in always else silent)
    ]
    rows = []
    for row in table.rows:
        own = cells.pop(row[0], {})
        rows.append([*row, *(own.get(column, "") for column in shown)])
    return replace(table, header=[*table.header, *shown], rows=rows)


def costs_table(summary: Summary) -> Table:
    """Every figure of every variant, with its judges' in rows of their own."""
    variants = summary["variants"]
    rows = [(name, _variant_cells(variant)) for name, variant in variants.items()]
    rows += [(f"judges of {name}", _cells(v["judges"])) for name, v in variants.items() if v["judges"]]
    header = ["variant", *rows[0][1]]
    return Table("Latency, tokens and dollars", header, [[name, *cells.values()] for name, cells in rows])


def cost_notes(summary: Summary, *, judges: bool = True) -> list[str]:
    """What the judges took, what the figures leave out, and where the prices came from."""
    variants = summary["variants"]
    lines = [
        f"Judges of {name}: {_in_words(v['judges'])}."
        for name, v in variants.items()
        if judges and v["judges"]
    ]
    for name, v in variants.items():
        if 0 < v["metered_answers"] < v["answers"]:
            lines.append(
                f"{name}: only {v['metered_answers']:,} of {count(v['answers'], 'answer')} made a metered call. "
                "Its tokens and dollars are for those alone."
            )
    if uncounted := [name for name, v in variants.items() if v["calls"] and v["input_tokens"] is None]:
        lines.append(
            f"Input and output tokens are unknown for {', '.join(uncounted)}: some calls have no count."
        )
    if len({v["answers"] for v in variants.values() if v["calls"]}) > 1:
        each = ", ".join(f"{v['answers']:,} of {name}" for name, v in variants.items() if v["calls"])
        lines.append(f"Calls, tokens and dollars are totals over unequal numbers of answers: {each}.")
    return [*lines, *_price_notes(summary)]


def cost_properties(variant: VariantSummary) -> dict[str, str]:
    """A variant's figures as plain names and values, for JUnit."""
    properties: dict[str, str] = {}
    for prefix, figures in (("", variant), ("judges.", variant["judges"])):
        if figures:
            values: dict[str, object] = {n: v for n, v in figures.items() if n in Figures.__annotations__}
            del values["latency_s"]
            missing = NOT_METERED if figures["calls"] is None and variant["answers"] else UNKNOWN
            properties |= {prefix + name: missing if v is None else str(v) for name, v in values.items()}
            for name, seconds in figures["latency_s"].items():
                properties[f"{prefix}latency_s.{name}"] = UNKNOWN if seconds is None else f"{seconds:.3f}"
    return properties


def _price_notes(summary: Summary) -> Iterator[str]:
    def models(source: str | None) -> str:
        return ", ".join(
            excerpt(price["model"], 60) for price in summary["prices"] if price["source"] == source
        )

    if known := [f"{words} ({named})" for source, words in _SOURCES.items() if (named := models(source))]:
        yield f"Dollars are from {'; '.join(known)}."
    if unknown := models(None):
        yield f"No price is known for {unknown}. Adding `prices` to the sweep file makes no call."


def _variant_cells(variant: VariantSummary) -> dict[str, str]:
    return _cells(variant) if variant["answers"] else dict.fromkeys(_cells(variant), "-")


def _cells(figures: Figures) -> dict[str, str]:
    missing = "-" if figures["calls"] is None else UNKNOWN
    tokens = {
        "tokens in": figures["input_tokens"],
        "cached": figures["cached_tokens"],
        "tokens out": figures["output_tokens"],
    }
    return {
        **{name: UNKNOWN if s is None else _seconds(s) for name, s in figures["latency_s"].items()},
        "calls": NOT_METERED if figures["calls"] is None else f"{figures['calls']:,}",
        **{name: missing if number is None else f"{number:,}" for name, number in tokens.items()},
        "dollars": missing if figures["dollars"] is None else format_dollars(figures["dollars"]),
    }


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:,.2f} s"


def _in_words(figures: Figures) -> str:
    cells = _cells(figures)
    cached = f" ({cells['cached']} cached)" if figures["cached_tokens"] else ""
    tokens = f"{cells['tokens in']} tokens in{cached} and {cells['tokens out']} out"
    parts = [
        count(figures["calls"] or 0, "call"),
        "tokens unknown" if figures["input_tokens"] is None else tokens,
        "dollars unknown" if figures["dollars"] is None else cells["dollars"],
    ]
    timed = [f"p50 {cells['p50']}, p95 {cells['p95']}"] if cells["p50"] != UNKNOWN else []
    return ", ".join(parts + timed)
