"""The gate of `--no-worse-than`, and its finding in words."""

from twoclocks.margins import format_margin
from twoclocks.results.summary_types import Check, Summary
from twoclocks.results.verdicts import Comparison
from twoclocks.text import count


def margin_check(comparison: Comparison, scorer: str, summary: Summary) -> Check:
    """The check of a comparison that was made with a margin. It passes only what has been shown."""
    shown = comparison["no_worse"]
    return Check(
        gate="no_worse_than",
        limit=comparison["margin"],
        scorer=scorer,
        variant=comparison["candidate"],
        status="passed" if shown else "failed" if shown is False or summary["complete"] else "open",
        message=f"{margin_finding(comparison)}: {comparison['wins']:,} won and {comparison['losses']:,} lost of "
        f"{comparison['pairs']:,} paired.{_cases_left_out(comparison, summary)}{_what_is_needed(comparison)}",
    )


def margin_finding(comparison: Comparison) -> str:
    candidate, baseline, margin = (
        comparison["candidate"],
        comparison["baseline"],
        format_margin(comparison["margin"]),
    )
    if comparison["no_worse"] is None:
        return f"It is not known whether {candidate} is within {margin} of {baseline}"
    if comparison["no_worse"]:
        return f"{candidate} is no worse than {baseline}, within {margin}, on cases like these"
    return f"{candidate} is worse than {baseline} by more than {margin}, on cases like these"


def _cases_left_out(comparison: Comparison, summary: Summary) -> str:
    reasons = []
    if (compared := summary.get("compared")) and max(own := compared["cases"]) > summary["cases"]:
        reasons.append(f"the sweeps have {own[0]:,} and {own[1]:,}, and share {summary['cases']:,}")
    if skipped := max(
        summary["variants"][comparison[side]]["not_applicable"] for side in ("baseline", "candidate")
    ):
        units = count(summary["variants"][comparison["candidate"]]["scheduled"], "unit")
        reasons.append(f"the scorer does not apply to {skipped:,} of a variant's {units}")
    return f" This rests on only part of the cases: {'; '.join(reasons)}." if reasons else ""


def _what_is_needed(comparison: Comparison) -> str:
    if comparison["no_worse"] is not None or not comparison["pairs"]:
        return ""
    if (more := comparison["more_cases_needed"]) is None:
        if comparison["bounds"][0] == comparison["bounds"][1]:
            return " The answer depends on whether copies of a question count once or each time."
        return (
            " Units in error, unscored or cut off count against it, and more cases like these would not make up "
            "for them: mend those first."
        )
    if not more:
        return " The pairs would settle it, but unscored or cut-off units could change the answer."
    return f" It needs about {count(more, 'more case')}, if they go like these."
