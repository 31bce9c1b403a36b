"""A sweep's counts, rates and verdicts, from its Parquet log alone."""

import math
import re
from typing import Any

import numpy as np

from twoclocks.errors import Exit, Reason
from twoclocks.ledger.columns import Columns
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.sweeps import State
from twoclocks.results.fields import Cause, Summary, VariantSummary
from twoclocks.results.rates import case_results, in_error, variant_summary
from twoclocks.results.standing import Standing, read_standing
from twoclocks.results.verdicts import Comparison, Results, compare_anytime, compare_at_end
from twoclocks.text import count, excerpt

__all__ = ["Summary", "exit_status", "summarize"]

_CAP_FIELDS = ("max_tokens", "max_completion_tokens")


def summarize(files: LogFiles) -> Summary:
    standing = read_standing(files)
    units, spec = standing.units, standing.plan["spec"]
    anytime = spec.get("stop") == "when_decided"
    default_cap = standing.plan.get("default_cap", [])
    comparisons = _comparisons(standing, default_cap, anytime=anytime)
    # An edit of the sweep can undo a verdict. The units that it had made needless are then needed again.
    decided = {c["candidate"]: c["decided_after"] is not None for c in comparisons}
    variants = {}
    for name in standing.variants:
        variants[name] = variant_summary(
            units.having("variant", name),
            anytime=anytime,
            decided=anytime and decided.get(name, all(decided.values())),
            tokens=int(np.nansum(standing.records.having("variant", name)["tokens"])),
            max_tokens=_max_tokens(spec, name),
            default_cap=name in default_cap,
        )
    deferrals, errors = _causes(units.having("state", State.DEFERRED)), _causes(in_error(units))
    unfinished = len(units) - sum(
        variant["terminal"] + variant["not_needed"] for variant in variants.values()
    )
    claims = standing.claims()
    command = (claims[-1][1].get("command") if claims else None) or standing.plan.get("command")
    added, dropped = _changes(standing)
    lost = _lost_runs(standing)
    return Summary(
        sweep=standing.name,
        complete=not unfinished,
        commit=standing.commit,
        revision=standing.revision,
        added=added,
        dropped=dropped,
        cases=variants[standing.variants[0]]["cases"],
        repeats=spec.get("repeats", 1),
        stop=spec.get("stop", "at_end"),
        scheduled=len(units),
        unfinished=unfinished,
        variants=variants,
        comparisons=comparisons,
        deferrals=deferrals,
        errors=errors,
        not_before=min((c["not_before"] for c in deferrals.values() if c["not_before"]), default=None),
        runs=len(claims),
        lost_leases=len(lost),
        lost_runs=lost,
        calls=len(standing.of(State.INTENT)),
        redispatches=_redispatches(standing),
        tokens=int(np.nansum(standing.records["tokens"])),
        warnings=[warning for name, variant in variants.items() for warning in _warnings(name, variant)],
        command=command,
        resolve_command=_resolve_command(standing.name, command, Reason.HELD in deferrals, bool(errors)),
    )


def exit_status(summary: Summary) -> Exit:
    if not summary["complete"]:
        return Exit.UNFINISHED
    return Exit.UNSCORABLE if any(v["errors"] for v in summary["variants"].values()) else Exit.DONE


def _comparisons(standing: Standing, default_cap: list[str], *, anytime: bool) -> list[Comparison]:
    def results(until: float) -> dict[str, Results]:
        return {
            name: case_results(
                standing.units.having("variant", name), doubt_truncated=name in default_cap, until=until
            )
            for name in standing.variants
        }

    def at_stop(candidate: str) -> dict[str, Results]:
        stops = standing.of(State.DEFERRED).having("variant", candidate).having("reason", Reason.DECIDED)
        return results(stops.rows[0] if stops else math.inf)

    now = results(math.inf)
    return compare_anytime(now, at_stop) if anytime else compare_at_end(now)


def _lost_runs(standing: Standing) -> list[str]:
    """The runs that wrote no `end` before a later run took over their units.

    The latest run of a shard may still be alive, so it is not among them.
    """
    ended = set(standing.of(State.END).text("run"))
    lost, later = [], set[tuple[int, int]]()
    for run, detail in standing.claims()[::-1]:
        shard, shards = detail.get("shard", 0), detail.get("shards", 1)
        if run not in ended and any(of != shards or number == shard for number, of in later):
            lost.append(run)
        later.add((shard, shards))
    return lost[::-1]


def _max_tokens(spec: dict[str, Any], name: str) -> int | None:
    params = spec.get("params", {}) | spec["variants"][name].get("params", {})
    return next((params[field] for field in _CAP_FIELDS if isinstance(params.get(field), int)), None)


def _causes(units: Columns) -> dict[str, Cause]:
    causes = {}
    for reason, number in units.tally("reason").items():
        own = units.having("reason", reason)
        (message,) = own.where(own.rows == own.rows.max()).text("message")
        earliest = float(np.fmin.reduce(own["not_before"]))
        causes[reason] = Cause(
            units=number, message=excerpt(message, 500), not_before=None if math.isnan(earliest) else earliest
        )
    return causes


def _changes(standing: Standing) -> tuple[int, int]:
    """How many units the latest revision added to the one before it, and dropped from it."""
    scheduled = standing.of(State.SCHEDULED)
    before = scheduled["key"][scheduled["revision"] == standing.revision - 1]
    kept = int(np.isin(before, standing.units["key"]).sum())
    return len(standing.units) - kept, len(before) - kept


def _redispatches(standing: Standing) -> dict[str, int]:
    """A deferral that no call led to, such as `infeasible`, is followed by a first dispatch, not a second."""
    moves = standing.of(State.INTENT, State.DEFERRED)
    moves = moves.where(moves["attempt"] > 0)
    moves = moves.where(np.argsort(moves["key"], kind="stable"))
    followed = (np.diff(moves["key"]) == 0) & moves.holds("state", State.INTENT)[1:]
    return moves.where(np.flatnonzero(followed)).tally("reason")


def _warnings(name: str, variant: VariantSummary) -> list[str]:
    warnings = []
    if variant["truncated"]:
        cut = f"{name}: {count(variant['truncated'], 'answer')} of {variant['terminal']:,} cut off at"
        if variant["default_cap"]:
            remedy = "No verdict relies on them. Set max_tokens (--max-tokens) to choose the cap."
            warnings.append(f"{cut} the default max_tokens. {remedy}")
        else:
            cap = f"max_tokens {variant['max_tokens']}" if variant["max_tokens"] else "max_tokens"
            warnings.append(f"{cut} {cap}, and scored as written.")
    if len(served := variant["served_models"]) > 1:
        models = ", ".join(f"{excerpt(model, 80)} ({units:,})" for model, units in list(served.items())[:5])
        warnings.append(f"{name}: answers came from {len(served):,} different served models: {models}.")
    return warnings


def _resolve_command(name: str, resume: str | None, held: bool, errors: bool) -> str | None:
    """It names the same ledger as the command that resumes."""
    ledger = re.search(r" --ledger[ =](?:'[^']*'|\"[^\"]*\"|\S)+", resume or "")
    command = f"twoclocks resolve {name}{'' if held else ' --errors'}{ledger[0] if ledger else ''}"
    return command if held or errors else None
