"""The sentences and tables that every form of the report shares. All of it is plain text."""

from dataclasses import dataclass

from twoclocks.clock import format_time
from twoclocks.results.fields import Rate, Summary
from twoclocks.results.verdicts import Comparison
from twoclocks.text import count, excerpt

TAGS_SHOWN = 30
_TESTS = {"mcnemar": "exact McNemar", "paired_score": "paired score test", "anytime": "anytime-valid"}
_VERDICTS = {
    "better": "{candidate} is better than {baseline}",
    "worse": "{candidate} is worse than {baseline}",
    "no_difference_found": "No difference found between {candidate} and {baseline}",
    "undecided": "Undecided: {candidate} against {baseline}",
}


@dataclass(frozen=True)
class Table:
    """The first column names a row, and the others hold numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]


def percent(rate: float | None) -> str:
    """Only all or none reads as 100% or 0%."""
    if rate is None:
        return "-"
    return f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}"


def span(ends: list[float] | None) -> str:
    return f"{percent(ends[0])} to {percent(ends[1])}" if ends else "-"


def points(difference: float) -> str:
    return f"{round(difference * 100, 1) + 0.0:+.1f}"


def by_reason(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {reason}" for reason, number in counts.items())


def headline(summary: Summary) -> str:
    name, total = summary["sweep"], count(summary["scheduled"], "unit")
    if not summary["complete"]:
        return f"UNFINISHED: {name} has no result yet for {summary['unfinished']:,} of {total}."
    variants = summary["variants"].values()
    parts = [f"{sum(v['scored'] for v in variants):,} of {total} scored"]
    if errors := sum(v["errors"] for v in variants):
        parts.append(f"{errors:,} in error")
    if decided := sum(v["not_needed"] for v in variants):
        parts.append(f"{decided:,} not needed for the verdict")
    return f"{name} is complete: {', '.join(parts)}."


def next_steps(summary: Summary) -> list[tuple[str, str]]:
    """What to do next, and the command that does it."""
    steps = []
    held = summary["deferrals"]["held"]["units"] if "held" in summary["deferrals"] else 0
    if summary["unfinished"] > held and summary["command"]:
        when = f" from {format_time(summary['not_before'])}" if summary["not_before"] else ""
        steps.append((f"Resume{when} with", summary["command"]))
    if summary["resolve_command"]:
        what = "Replay or reject held units with" if held else "Reopen the errors with"
        steps.append((what, summary["resolve_command"]))
    return steps


def verdict(comparison: Comparison) -> str:
    return _VERDICTS[comparison["verdict"]].format_map(comparison)


def evidence(comparison: Comparison) -> list[str]:
    """The numbers behind a verdict, a sentence each."""
    c = comparison
    if c["difference"] is None or c["interval"] is None or c["p_value"] is None:
        return ["No case has been scored for both yet."]
    p_value, adjusted = _p(c["p_value"]), _p(c["p_adjusted"] or 0)
    corrected = f"; {adjusted} corrected for the number of candidates" if adjusted != p_value else ""
    lines = [
        f"{points(c['difference'])} points (95% interval {' to '.join(map(points, c['interval']))}) over "
        f"{count(c['pairs'], 'pair')}: {c['wins']:,} won, {c['losses']:,} lost.",
        f"{p_value} ({_TESTS[c['test']]}){corrected}.",
    ]
    if c["decided_after"]:
        lines.append(f"Decided after {count(c['decided_after'], 'case')} of the shuffled order.")
    elif c["verdict"] == "undecided":
        lines.append(
            "Unscored or cut-off units could change the answer: the difference could end at "
            f"{' to '.join(map(points, c['bounds']))} points."
        )
    elif c["verdict"] == "no_difference_found":
        smallest = c["detectable_difference"]
        lines.append(
            f"This many pairs could detect a difference of about {smallest * 100:.1f} points or more."
            if smallest
            else "These are too few pairs to detect a difference reliably."
        )
    if c["verdict"] != "undecided" and not c["decided_after"] and c["bounds"][0] != c["bounds"][1]:
        lines.append("This holds whichever way the unscored or cut-off units go.")
    return lines


def _p(value: float) -> str:
    return "p < 0.0001" if value < 0.0001 else f"p = {value:.3g}"


def _passed(rate: Rate) -> str:
    return f"{rate['passed']:,} of {rate['scored']:,}"


def rates_table(summary: Summary) -> Table:
    scores = any(v["mean_score"] is not None for v in summary["variants"].values())
    header = ["variant", "passed", "rate", "95% interval", "bounds"] + ["mean score"] * scores
    rows = [
        [name, _passed(v), percent(v["pass_rate"]), span(v["interval"]), span(v["bounds"])]
        + ["-" if v["mean_score"] is None else f"{v['mean_score']:.3f}"] * scores
        for name, v in summary["variants"].items()
    ]
    return Table("By variant", header, rows)


def units_table(summary: Summary) -> Table:
    header = ["variant", "scheduled", "scored", "errors", "deferred", "uncommitted", "pending", "tokens"]
    rows = []
    for name, v in summary["variants"].items():
        open_units = (v["deferred"], v["intent_without_commit"], v["pending"])
        rows.append(
            [name, *(f"{n:,}" for n in (v["scheduled"], v["scored"], v["errors"], *open_units, v["tokens"]))]
        )
    return Table("Units", header, rows)


def breakdowns(summary: Summary) -> list[Table]:
    """pass@k and rates by tag, where the sweep has repeats or tags."""
    variants = summary["variants"]
    first = next(iter(variants.values()))
    at_k = [
        [f"pass@{k}"]
        + [
            f"{percent(v['pass_at_k'][k]['rate'])} over {count(v['pass_at_k'][k]['cases'], 'case')}"
            for v in variants.values()
        ]
        for k in first["pass_at_k"]
    ]
    tags = sorted(first["tags"], key=lambda tag: -first["tags"][tag]["scheduled"])[:TAGS_SHOWN]
    tagged = [
        [excerpt(tag, 40), f"{first['tags'][tag]['scheduled']:,}"]
        + [f"{_passed(v['tags'][tag])} ({percent(v['tags'][tag]['pass_rate'])})" for v in variants.values()]
        for tag in tags
    ]
    some = f" (the {len(tags)} largest of {len(first['tags']):,})" if len(tags) < len(first["tags"]) else ""
    tables = [
        Table("At least one pass in k tries", ["tries", *variants], at_k),
        Table(f"By tag{some}", [f"tag{some}", "scheduled", *variants], tagged),
    ]
    return [table for table in tables if table.rows]


def notes(summary: Summary) -> list[str]:
    """Why units wait or are in error, warnings, and the sweep's history."""
    lines = []
    for kind, causes in (("deferred", summary["deferrals"]), ("in error", summary["errors"])):
        for reason, cause in causes.items():
            until = f", until {format_time(cause['not_before'])}" if cause["not_before"] else ""
            message = f": {cause['message']}" if cause["message"] else ""
            lines.append(f"{cause['units']:,} {kind} ({reason}{until}){message}")
    if uncommitted := sum(v["intent_without_commit"] for v in summary["variants"].values()):
        lines.append(f"{uncommitted:,} uncommitted: started, and either still running or lost with a lease.")
    lines += summary["warnings"]
    if summary["revision"] > 1:
        added, dropped = count(summary["added"], "unit"), summary["dropped"]
        lines.append(f"Revision {summary['revision']} of the plan added {added} and dropped {dropped:,}.")
    history = [count(summary["runs"], "run"), count(summary["calls"], "call")]
    if summary["lost_leases"]:
        history.append(count(summary["lost_leases"], "lost lease"))
    again = f"; re-dispatched: {by_reason(summary['redispatches'])}" if summary["redispatches"] else ""
    return [*lines, f"{', '.join(history)}{again}."]


def gate_lines(summary: Summary) -> list[str]:
    checks = summary["gate"]["checks"] if "gate" in summary else []
    return [f"Gate {check['status']}: {check['message']}" for check in checks]
