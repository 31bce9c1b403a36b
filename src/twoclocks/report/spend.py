"""What `read_spend` gives, as tables."""

from typing import Any

from twoclocks.cost import format_dollars
from twoclocks.durations import format_time
from twoclocks.report.wording import Table


def spend_tables(spend: dict[str, Any]) -> list[Table]:
    """What was used, and the limits. One with no row is left out."""
    accounts = {(row["endpoint"], row["account"]) for row in spend["use"] + spend["limits"]}
    several_accounts = len(accounts) > len(dict(accounts))
    where = ["endpoint", "account", "model"] if several_accounts else ["endpoint", "model"]
    limits = [row | {"resets": row["resets"] and format_time(row["resets"])} for row in spend["limits"]]
    use = [
        row
        | {
            "dollars": "unknown" if row["dollars"] is None else row["dollars"],
            "unpriced tokens": row["unpriced"],
        }
        for row in spend["use"]
    ]
    dollars = ["dollars"] if any(row["tokens"] and row["dollars"] is not None for row in spend["use"]) else []
    if dollars and any(row["unpriced"] for row in use):
        dollars.append("unpriced tokens")
    tables = [
        _table(
            "Used", use, ["day", *where, "label", "purpose"], ["requests", "tokens", "estimated", *dollars]
        ),
        _table("Limits", limits, [*where, "limit"], ["ceiling", "used", "left", "resets"]),
    ]
    return [table for table in tables if table.rows]


def by_endpoint(table: Table) -> list[Table]:
    """One of `spend_tables` as narrow tables for a page: one for each day, endpoint and account, newest first."""
    model, groups = table.header.index("model"), dict[str, list[list[str]]]()
    for row in table.rows:
        name = ", ".join(cell for cell in row[model : table.labels] if cell != "-")
        groups.setdefault(" · ".join(row[:model]), []).append([name, *row[table.labels :]])
    header = [f"model, {table.header[table.labels - 1]}", *table.header[table.labels :]]
    return [Table(title, header, rows) for title, rows in reversed(groups.items())]


def spend_notes(spend: dict[str, Any]) -> list[str]:
    return [
        f"{row['limit']} of {row['endpoint']} leaves out {row['unpriced']:,} tokens that had no price at the time."
        for row in spend["limits"]
        if row.get("unpriced")
    ]


def _table(title: str, rows: list[dict[str, Any]], names: list[str], numbers: list[str]) -> Table:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return format_dollars(value)
        return f"{value:,}" if isinstance(value, int) else value or "-"

    header = [*names, *numbers]
    return Table(title, header, [[cell(row[name]) for name in header] for row in rows], len(names))
