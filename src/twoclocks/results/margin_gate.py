"""The gate of `--no-worse-than`, and its finding in words."""

from twoclocks.margins import format_margin
from twoclocks.results.summary_types import Check
from twoclocks.results.verdicts import Comparison
from twoclocks.text import count


def margin_check(comparison: Comparison, scorer: str, *, complete: bool) -> Check:
    """The check of a comparison that was made with a margin. It passes only what has been shown."""
    shown = comparison["no_worse"]
    return Check(
        gate="no_worse_than",
        limit=comparison["margin"],
        scorer=scorer,
        variant=comparison["candidate"],
        status="passed" if shown else "failed" if shown is False or complete else "open",
        message=f"{margin_finding(comparison)}: {comparison['wins']:,} won and {comparison['losses']:,} lost of "
        f"{comparison['pairs']:,} paired.{_what_is_needed(comparison)}",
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


def _what_is_needed(comparison: Comparison) -> str:
    if (more := comparison["more_cases_needed"]) is None:
        return ""
    if not more:
        return " The pairs would settle it, but unscored or cut-off units could change the answer."
    return f" It needs about {count(more, 'more case')}, if they go like these."
