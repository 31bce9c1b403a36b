"""The CI gate. It is judged on the bounds, so a missing result never helps a sweep through."""

from collections.abc import Sequence
from typing import Literal

from twoclocks.results.gate_settings import NOT_WORSE, Gates
from twoclocks.results.margin_gate import margin_check
from twoclocks.results.summary_types import Check, Gate, Summary
from twoclocks.results.verdicts import Comparison
from twoclocks.text import percent, span

Status = Literal["passed", "failed", "open"]
_BASELINE_WON = "won the race, and is the baseline itself."
_ROUNDING = 1e-9
"""Ten scores of 0.8 add up to a little less than 8."""


def gated(
    summary: Summary,
    *,
    min_pass_rate: float | None = None,
    fail_if_worse: bool = False,
    gates: Gates | None = None,
    judged: Sequence[Check] = (),
) -> Summary:
    """The summary with its `gate`, if one is asked for. It judges the candidates, a sole variant, or a race's winner.

    `min_pass_rate` is for the leading scorer, and `fail_if_worse` for all. Every gate holds: these, the checks
    that are already `judged`, and those that the summary has from the sweep file.
    """
    leader, names = next(iter(summary["scorers"])), list(summary["variants"])
    candidates = [c["candidate"] for c in summary["comparisons"]] or names[1:] or names
    if best := summary["best"]:
        candidates = [best["variant"] or names[0]]
        judged = [check for check in judged if check["variant"] in candidates]
    checks = [
        _worse_check(summary, scorer, name, must_detect=False)
        for scorer in (list(summary["scorers"])[1:] if fail_if_worse else [])
        for name in candidates
    ]
    # Where `not_worse` is asked of the same scorer, its stricter check comes later and so is the one kept.
    checks += [*judged, *(summary["gate"]["checks"] if "gate" in summary else [])]
    wanted = [(leader, one) for one in (min_pass_rate, fail_if_worse and NOT_WORSE) if one]
    wanted += [(scorer, one) for scorer, own in (gates or {}).items() for one in own]
    for scorer, one in wanted:
        checks += [
            _worse_check(summary, scorer, name)
            if isinstance(one, str)
            else _rate_check(summary, scorer, name, one) | {"limit": one}
            for name in candidates
        ]
    if summary["no_worse_than"]:
        checks += [_margin_check(summary, leader, name) for name in candidates]
    if not checks:
        return summary
    order = {name: place for place, name in enumerate(summary["scorers"])}
    distinct = {(c["gate"], c["scorer"], c["variant"], c.get("limit")): c for c in checks}
    checks = [_unless_no_winner(summary, _unless_graded_apart(summary, check)) for check in distinct.values()]
    checks.sort(key=lambda check: order.get(check["scorer"], len(order)))
    statuses = {check["status"] for check in checks}
    status: Status = "failed" if "failed" in statuses else "open" if "open" in statuses else "passed"
    return {**summary, "gate": Gate(status=status, checks=checks)}


def _check(
    summary: Summary,
    gate: Literal["min_pass_rate", "fail_if_worse", "no_worse_than"],
    scorer: str,
    variant: str,
    status: Status,
    said: str,
) -> Check:
    named = f"{scorer}: " if list(summary["scorers"]) != [scorer] else ""
    return Check(gate=gate, scorer=scorer, variant=variant, status=status, message=f"{named}{variant} {said}")


def _unless_graded_apart(summary: Summary, check: Check) -> Check:
    """Two sweeps' scores say nothing of which is worse unless one scorer gave both. A rate is the candidate's own."""
    compared, scorer = summary.get("compared"), check["scorer"].partition(".")[0]
    if not compared or scorer not in compared["unlike_scorers"] or check["gate"] == "min_pass_rate":
        return check
    said = (
        f"cannot be checked against {compared['baseline']}, since the scorer {scorer} differs between them. "
        f"Run {compared['baseline']} again with the scorer of {compared['candidate']}, which grades its stored answers."
    )
    return check | _check(summary, check["gate"], check["scorer"], check["variant"], "failed", said)


def _unless_no_winner(summary: Summary, check: Check) -> Check:
    """A race's gates are about its winner, so a mere leader neither passes them nor fails them early."""
    if not (best := summary["best"]) or best["certified"]:
        return check
    status, said = (
        _status(summary, passed=False, failed=False),
        "is not judged: the race has no certified winner.",
    )
    return check | _check(summary, check["gate"], check["scorer"], check["variant"], status, said)


def _is_baseline(summary: Summary, name: str) -> bool:
    """Only a race's winner is compared with itself."""
    return any(comparison["baseline"] == name for comparison in summary["comparisons"])


def _status(summary: Summary, *, passed: bool, failed: bool) -> Status:
    return "passed" if passed else "failed" if failed or summary["complete"] else "open"


def _rate_check(summary: Summary, scorer: str, name: str, needed: float) -> Check:
    variant = summary["variants"][name]["scorers"].get(scorer)
    if variant is None or variant["not_applicable"] == variant["scheduled"]:
        status = _status(summary, passed=False, failed=False)
        return _check(summary, "min_pass_rate", scorer, name, status, "has no unit with such a score.")
    (low, high), basis = variant["bounds"], "bounds"
    if variant["not_needed"] and low < needed <= high and variant["mean_interval"]:
        # The cases that were not needed leave the bounds wide. This interval holds wherever a sweep stops.
        (low, high), basis = variant["mean_interval"], "95% interval"
    meets, misses = low >= needed - _ROUNDING, high < needed - _ROUNDING
    finding = "meets" if meets else "is below" if misses else "is not sure to meet"
    measure, seen = "pass rate", f"{variant['passed']:,} passed of"
    if summary["scorers"][scorer]["score_range"]:
        measure, seen = "mean score", f"{percent(variant['mean'])} of the scorer's range over"
    cut = f"{variant['cut_before_answer']:,} cut off, " if variant["cut_before_answer"] else ""
    applies = variant["scheduled"] - variant["not_applicable"]
    return _check(
        summary,
        "min_pass_rate",
        scorer,
        name,
        _status(summary, passed=meets, failed=misses),
        f"{finding} the minimum {measure} of {needed * 100:g}%: {seen} {variant['scored']:,} "
        f"scored and {applies:,} scheduled, {cut}{basis} {span([low, high])}.",
    )


def _margin_check(summary: Summary, scorer: str, name: str) -> Check:
    for comparison in summary["comparisons"]:
        if comparison["candidate"] == name:
            return margin_check(comparison, scorer, summary)
    if _is_baseline(summary, name):
        return _check(summary, "no_worse_than", scorer, name, "passed", _BASELINE_WON)
    status = _status(summary, passed=False, failed=False)
    return _check(summary, "no_worse_than", scorer, name, status, "shares no score with the baseline.")


def _worse_check(summary: Summary, scorer: str, name: str, *, must_detect: bool = True) -> Check:
    """The check of one candidate.

    If even one with nothing right would not be found worse, it passes only without `must_detect`, and then only
    if the candidate is sure not to trail.
    """
    if _is_baseline(summary, name):
        return _check(summary, "fail_if_worse", scorer, name, "passed", _BASELINE_WON)
    by_scorer = next((c["scorers"] for c in summary["comparisons"] if c["candidate"] == name), {})
    if (comparison := by_scorer.get(scorer)) is None:
        status = _status(summary, passed=not must_detect, failed=False)
        return _check(
            summary, "fail_if_worse", scorer, name, status, "shares no such score with the baseline."
        )
    worse, could_be = comparison["verdict"] == "worse", comparison["could_be_worse"]
    checked = comparison["worse_is_detectable"] or comparison["verdict"] == "better"
    excused, remedy = not must_detect and comparison["bounds"][0] >= -_ROUNDING, ""
    if worse:
        finding = "is worse than {}"
    elif could_be and comparison["bounds"][0] == comparison["bounds"][1]:
        finding = "trails {}, and is worse if copies of a question count once"
    elif could_be and any(summary["variants"][one]["not_needed"] for one in (name, comparison["baseline"])):
        finding = "could be worse than {} on the cases that the early stop left out"
        remedy = " Run the sweep again with `--stop at_end`, which calls only those."
    elif could_be:
        finding = "could be worse than {}, depending on unscored or cut-off units"
    elif checked:
        finding = "is not found worse than {}"
    elif excused:
        finding = "does not trail {}, though no answers could have been found worse"
    else:
        finding = "could not have been found worse than {}, whatever it answered"
        remedy = f" This gate needs at least {_cases_needed(summary, scorer, comparison)}."
    return _check(
        summary,
        "fail_if_worse",
        scorer,
        name,
        _status(summary, passed=(checked or excused) and not could_be, failed=worse),
        f"{finding.format(comparison['baseline'])}: "
        f"{comparison['wins']:,} won and {comparison['losses']:,} lost of {comparison['pairs']:,} paired.{remedy}",
    )


def _cases_needed(summary: Summary, scorer: str, comparison: Comparison) -> str:
    cases = f"{comparison['losses_needed']} {'clusters' if summary['cluster'] else 'distinct cases'}"
    if summary["scorers"][scorer]["pairwise"]:
        return cases
    if summary["scorers"][scorer]["score_range"]:
        return f"{cases} that the baseline gets the top score for, or more with lower scores"
    return f"{cases} that the baseline passes"
