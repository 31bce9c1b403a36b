"""The CI gate. It is judged on the bounds, so a missing result never helps a sweep through."""

from typing import Literal

from twoclocks.errors import Exit
from twoclocks.results.summary import exit_status
from twoclocks.results.summary_types import Check, Gate, Summary
from twoclocks.results.verdicts import Comparison
from twoclocks.text import percent, span

Status = Literal["passed", "failed", "open"]
_ROUNDING = 1e-9
"""Ten scores of 0.8 add up to a little less than 8."""


def gated(summary: Summary, *, min_pass_rate: float | None, fail_if_worse: bool) -> Summary:
    """The summary with its `gate`, if one is asked for. The baseline is judged only when it stands alone."""
    checks: list[Check] = []
    if min_pass_rate is not None:
        names = list(summary["variants"])
        checks += [_rate_check(summary, name, min_pass_rate) for name in names[1:] or names]
    if fail_if_worse:
        checks += [_worse_check(summary, comparison) for comparison in summary["comparisons"]]
    if not checks:
        return summary
    statuses = {check["status"] for check in checks}
    status: Status = "failed" if "failed" in statuses else "open" if "open" in statuses else "passed"
    return {**summary, "gate": Gate(status=status, checks=checks)}


def gated_status(summary: Summary) -> Exit:
    return (
        Exit.FAILED if "gate" in summary and summary["gate"]["status"] == "failed" else exit_status(summary)
    )


def _status(summary: Summary, *, passed: bool, failed: bool) -> Status:
    return "passed" if passed else "failed" if failed or summary["complete"] else "open"


def _rate_check(summary: Summary, name: str, needed: float) -> Check:
    variant = summary["variants"][name]
    (low, high), basis = variant["bounds"], "bounds"
    if variant["not_needed"] and low < needed <= high and variant["mean_interval"]:
        # The cases that were not needed leave the bounds wide. This interval holds wherever a sweep stops.
        (low, high), basis = variant["mean_interval"], "95% interval"
    meets, misses = low >= needed - _ROUNDING, high < needed - _ROUNDING
    finding = "meets" if meets else "is below" if misses else "is not sure to meet"
    measure, seen = "pass rate", f"{variant['passed']:,} passed of"
    if summary["score_range"]:
        measure, seen = "mean score", f"{percent(variant['mean'])} of the scorer's range over"
    cut = f"{variant['cut_before_answer']:,} cut off, " if variant["cut_before_answer"] else ""
    return Check(
        gate="min_pass_rate",
        variant=name,
        status=_status(summary, passed=meets, failed=misses),
        message=f"{name} {finding} the minimum {measure} of {needed * 100:g}%: {seen} {variant['scored']:,} "
        f"scored and {variant['scheduled']:,} scheduled, {cut}{basis} {span([low, high])}.",
    )


def _worse_check(summary: Summary, comparison: Comparison) -> Check:
    """The check of one candidate. If even one with nothing right would pass it, it does not pass."""
    worse, could_be = comparison["verdict"] == "worse", comparison["could_be_worse"]
    checked = comparison["worse_is_detectable"] or comparison["verdict"] == "better"
    remedy = ""
    if worse:
        finding = "is worse than {}"
    elif could_be:
        finding = "could be worse than {}, depending on unscored or cut-off units"
    elif checked:
        finding = "is not found worse than {}"
    else:
        finding = "could not have been found worse than {}, whatever it answered"
        which = (
            "passes" if not summary["score_range"] else "gets the top score for, or more with lower scores"
        )
        remedy = f" This gate needs at least {comparison['losses_needed']} distinct cases that the baseline {which}."
    return Check(
        gate="fail_if_worse",
        variant=comparison["candidate"],
        status=_status(summary, passed=checked and not could_be, failed=worse),
        message=f"{comparison['candidate']} {finding.format(comparison['baseline'])}: "
        f"{comparison['wins']:,} won and {comparison['losses']:,} lost of {comparison['pairs']:,} paired.{remedy}",
    )
