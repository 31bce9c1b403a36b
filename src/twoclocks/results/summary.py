"""A sweep's counts, rates and verdicts, from its Parquet log alone."""

import math
import shlex
from collections import Counter

import numpy as np

from twoclocks.errors import Exit, Reason
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.sweeps import State
from twoclocks.results.calls import fate
from twoclocks.results.causes import causes
from twoclocks.results.fields import Summary
from twoclocks.results.rates import VariantUnits, in_error, variant_summary
from twoclocks.results.standing import MOVES, Standing, read_standing
from twoclocks.results.verdicts import Comparison, Results, compare_anytime, compare_at_end
from twoclocks.results.warnings import score_warnings, variant_warnings
from twoclocks.results.worth import own_cap

__all__ = ["Summary", "exit_status", "summarize"]


def summarize(files: LogFiles) -> Summary:
    standing = read_standing(files)
    units, spec, score_range = standing.units, standing.plan["spec"], standing.plan["score_range"]
    anytime = spec.get("stop") == "when_decided"
    params = {name: spec.get("params", {}) | own.get("params", {}) for name, own in spec["variants"].items()}
    valued = {
        name: VariantUnits.of(units.having("variant", name), score_range, own_cap(params[name]))
        for name in standing.variants
    }
    # Scores that only repeat the passes, as those of hit@k do, are reported as passes.
    numeric = not all(np.array_equal(v.worth, v.units["passed"], equal_nan=True) for v in valued.values())
    comparisons = _comparisons(standing, valued, anytime=anytime, numeric=numeric)
    # An edit of the sweep can undo a verdict. The units that it had made needless are then needed again.
    decided = {c["candidate"]: c["decided_after"] is not None for c in comparisons}
    variants, warnings = {}, list(score_warnings(units, score_range)) if numeric else []
    for name in standing.variants:
        variants[name] = variant_summary(
            valued[name],
            anytime=anytime,
            numeric=numeric,
            decided=anytime and decided.get(name, all(decided.values())),
            tokens=int(np.nansum(standing.records.having("variant", name)["tokens"])),
            max_tokens=own_cap(params[name]),
            default_cap=name in standing.plan.get("default_cap", []),
        )
        warnings += variant_warnings(name, variants[name], params[name])
    deferrals, errors = causes(units.having("state", State.DEFERRED)), causes(in_error(units))
    unfinished = len(units) - sum(
        variant["terminal"] + variant["not_needed"] for variant in variants.values()
    )
    claims = standing.claims()
    origin = standing.plan | (claims[-1][1] if claims else {})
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
        distinct_cases=len(np.unique(units["cluster"])),
        repeats=spec.get("repeats", 1),
        stop=spec.get("stop", "at_end"),
        score_range=score_range if numeric else None,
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
        call_outcomes=_call_outcomes(standing),
        judge_calls=len(standing.of(State.CALL)),
        preflight_calls=len(standing.of(State.PREFLIGHT)),
        made_no_call=_made_no_call(standing, complete=not unfinished),
        answered_at=_answered_at(standing),
        redispatches=_redispatches(standing),
        tokens=int(np.nansum(standing.records["tokens"])),
        warnings=warnings,
        command=origin["command"],
        resolve_command=_resolve_command(
            standing.name, origin["ledger"], Reason.HELD in deferrals, bool(errors)
        ),
    )


def exit_status(summary: Summary) -> Exit:
    if not summary["complete"]:
        return Exit.UNFINISHED
    return Exit.UNSCORABLE if any(v["errors"] for v in summary["variants"].values()) else Exit.DONE


def _comparisons(
    standing: Standing, variants: dict[str, VariantUnits], *, anytime: bool, numeric: bool
) -> list[Comparison]:
    def results(until: float) -> dict[str, Results]:
        return {name: units.until(until).observations(anytime=anytime) for name, units in variants.items()}

    def at_stop(candidate: str) -> dict[str, Results]:
        stops = standing.of(State.DEFERRED).having("variant", candidate).having("reason", Reason.DECIDED)
        return results(stops.rows[0] if stops else math.inf)

    if not anytime:
        return compare_at_end(results(math.inf), numeric=numeric)
    comparisons, positions = compare_anytime(results(math.inf), at_stop), np.unique(standing.units["cluster"])
    for comparison in comparisons:
        if observations := comparison["decided_after"]:
            comparison["decided_after"] = int(positions[observations - 1]) + 1
    return comparisons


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


def _call_outcomes(standing: Standing) -> dict[str, int]:
    """The calls to variants, by what came of them."""
    moves = standing.of(*MOVES)
    moves = moves.where(np.argsort(moves["key"], kind="stable"))
    calls = moves.holds("state", State.INTENT)
    following = moves.where(np.flatnonzero(calls[:-1] & (np.diff(moves["key"]) == 0)) + 1)
    outcomes = Counter(map(fate, following.text("state"), following.text("reason")))
    return dict((outcomes + Counter(lost=int(calls.sum()) - len(following))).most_common())


def _made_no_call(standing: Standing, *, complete: bool) -> bool:
    """Whether the latest run, with all its shards, is over and called no variant."""
    claims = standing.claims()
    shards = claims[-1][1].get("shards", 1) if claims else 1
    latest = {detail.get("shard", 0): run for run, detail in claims if detail.get("shards", 1) == shards}
    over = complete or set(latest.values()) <= set(standing.of(State.END).text("run"))
    return bool(latest) and over and not standing.of(State.INTENT).having("run", *latest.values())


def _answered_at(standing: Standing) -> list[float] | None:
    """When the oldest and the newest of the scored answers were first given."""
    scored = standing.units.where(standing.units["passed"] >= 0)
    times = np.fmin(scored["answered_at"], scored["at"])
    return [float(times.min()), float(times.max())] if scored else None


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


def _resolve_command(name: str, ledger: str | None, held: bool, errors: bool) -> str | None:
    words = [
        "twoclocks",
        "resolve",
        name,
        *([] if held else ["--errors"]),
        *(["--ledger", ledger] if ledger else []),
    ]
    return shlex.join(words) if held or errors else None
