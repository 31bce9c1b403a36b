"""A triage's result in words."""

import re
from typing import Any

from twoclocks.durations import format_time
from twoclocks.errors import Reason
from twoclocks.text import count, excerpt

_BASES = {
    "shown": "Accepted: the model says that the cited lines show the cause.",
    "inferred": "Accepted as inferred: the quotes are true, but the cited lines do not show the cause.",
}


def headline(result: dict[str, Any]) -> str:
    if result["outcome"] == "accepted":
        return _BASES[result["basis"]]
    if result["outcome"] == "rejected":
        return f"No answer was accepted: {excerpt(result['steps'][-1]['reason'])}. A new --name asks again."
    if result["steps"] and result["steps"][-1]["label"] == Reason.MISCONFIGURED:
        return "Unfinished. Correct the key, model or URL, and run it again."
    when = result["steps"] and result["steps"][-1]["not_before"]
    return f"Unfinished. Run the same command again{f' after {format_time(when)}' if when else ''}."


def describe(result: dict[str, Any]) -> str:
    lines = [headline(result), ""]
    if result["answer"]:
        lines += [*(f"| {line}" for line in result["answer"].splitlines()), "", "Cited lines:"]
        lines += [*(f"  L{cited['line']}: {cited['text']}" for cited in result["citations"]), ""]
    lines.append(f"Steps of {result['triage']}, {count(result['tokens'], 'token')} in all:")
    for step in result["steps"]:
        move = step["move"].replace("_", " ") if step["move"] else "deferred"
        lines.append(
            f"  {step['step']}. {step['model']}, {count(step['lines_sent'], 'line')}, "
            f"{count(step['tokens'], 'token')}: {step['label']} ({excerpt(step['reason'], 400)}) -> {move}"
        )
    # This is often printed in a CI job, whose runner obeys `::` at a line's start and `##[` anywhere.
    return re.sub(r"##(?=(vso)?\[)", "## ", "\n".join(lines))
