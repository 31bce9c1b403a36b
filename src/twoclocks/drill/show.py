"""A drill's result, as JSON and as a table."""

from dataclasses import asdict
from typing import Any

from twoclocks.drill.checks import PROPERTIES
from twoclocks.drill.run import DrillResult, KilledRun
from twoclocks.report.wording import by_reason
from twoclocks.tables import aligned
from twoclocks.text import count

_LISTED = 5


def as_json(drill: DrillResult) -> dict[str, Any]:
    variants = drill.clean["variants"] if drill.clean else {}
    return {
        "sweep": drill.sweep,
        "ok": not drill.exit_status,
        "live": drill.live,
        "kills": sum(outcome.killed for outcome in drill.outcomes),
        "clean": {
            name: {"units": v["scheduled"], "pass_rate": v["pass_rate"]} for name, v in variants.items()
        },
        "breaches": {name: [o.seed for o in drill.outcomes if name in o.breaches] for name in PROPERTIES},
        "runs": [asdict(outcome) for outcome in drill.outcomes],
        "unfinished": str(drill.waiting) if drill.waiting else None,
    }


def verdict(outcome: KilledRun) -> str:
    return f"BREACH: {', '.join(outcome.breaches)}" if outcome.breaches else "ok"


def headline(drill: DrillResult) -> str:
    name, result, runs = drill.sweep, as_json(drill), count(len(drill.outcomes), "run")
    if seeds := [outcome.seed for outcome in drill.outcomes if outcome.breaches]:
        return f"{name} FAILS the drill in {len(seeds):,} of {runs}, first at seed {seeds[0]}."
    if drill.waiting:
        return f"The drill of {name} is unfinished after {runs}: {drill.waiting}"
    repeated = count(sum(outcome.repeated_calls for outcome in drill.outcomes), "call")
    return f"{name} passes the drill: {count(result['kills'], 'kill')}, and {repeated} made again."


def describe(drill: DrillResult, command: str) -> str:
    """`command` runs this drill, and takes more flags."""
    if not drill.outcomes:
        return headline(drill)
    result = as_json(drill)
    clean = ", ".join(
        f"{name} {'no rate' if v['pass_rate'] is None else format(v['pass_rate'], '.1%')} of {v['units']:,}"
        for name, v in result["clean"].items()
    )
    header = ["seed", "killed", "then", "deferred", "result", "at call", "drift"]
    lines = [f"Clean run: {clean}.", "", *aligned([header, *map(_cells, drill.outcomes)], left=5), ""]
    for name, seeds in result["breaches"].items():
        unchecked = drill.live and name == "caps"
        meaning = PROPERTIES[name]
        if drill.live and name == "denominator_stability":
            meaning = "the same units; the model's own drift is shown above, and is no breach"
        lines += [] if unchecked else [f"{'FAIL' if seeds else 'ok':<5}{name}: {meaning}"]
    for outcome in (outcome for outcome in drill.outcomes if outcome.breaches):
        lines += ["", f"Seed {outcome.seed}, whose ledger is kept at {outcome.ledger}:"]
        for name, problems in outcome.breaches.items():
            lines += [f"  {name}: {problem}" for problem in problems[:_LISTED]]
            if len(problems) > _LISTED:
                lines.append(f"  {name}: and {len(problems) - _LISTED:,} more, which --json lists")
        lines.append(f"  Repeat it: {command} --runs 1 --kill-seed {outcome.seed}")
    return "\n".join([*lines, "", headline(drill)])


def _cells(outcome: KilledRun) -> list[str]:
    drift = "-" if outcome.drift_points is None else f"{outcome.drift_points:+.1f}"
    point = outcome.point if outcome.killed else "not reached"
    deferred = by_reason(outcome.deferrals) or "-"
    return [
        str(outcome.seed),
        point,
        outcome.squeeze or "-",
        deferred,
        verdict(outcome),
        str(outcome.call),
        drift,
    ]
