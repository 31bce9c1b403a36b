"""Receipts as plain text."""

from collections.abc import Sequence
from typing import Any

from twoclocks.durations import format_duration, format_time
from twoclocks.ledger.store import Store
from twoclocks.patch.receipts import Receipt, address
from twoclocks.text import excerpt

_HEADLINES = {
    "passed": "PASSED: the suite passes with the patch.",
    "failed": "FAILED: the suite fails with the patch.",
    "refused": "REFUSED: nothing was applied.",
    "not_applied": "NOT APPLIED: no test ran.",
    "deferred": "DEFERRED: run it again.",
    "misconfigured": "NOT RUN: the model could not be asked.",
    None: "UNFINISHED: this run is still going, or was killed.",
}
_KEPT = {"output": "raw output", "patch": "patch file", "suite_output": "suite output"}


def headline(receipt: Receipt) -> str:
    layer = f"Layer: {receipt['layer']}." if receipt["layer"] else None
    when = f"Not before {format_time(receipt['not_before'])}." if receipt["not_before"] else None
    return "\n".join(filter(None, (_HEADLINES[receipt["outcome"]], layer, receipt["evidence"], when)))


def kept_files(store: Store, receipt: Receipt) -> dict[str, str]:
    return {f"{kind}_file": address(store, digest) for kind in _KEPT if (digest := receipt[f"{kind}_sha256"])}


def describe(store: Store, receipt: Receipt) -> str:
    facts = {
        "run": receipt["run_id"],
        "commit": f"{receipt['git_commit']} of {receipt['repository']}",
        "baseline": receipt["baseline_sha256"],
        "model": receipt["model"],
        "files sent": ", ".join(receipt["files"] or ()),
        "tokens": receipt["output_sha256"] and _tokens(receipt),
        "touches": ", ".join(receipt["paths"] or ()),
    }
    for step in ("apply", "suite"):
        if receipt[f"{step}_exit_code"] is not None:
            facts[step] = f"exit {receipt[f'{step}_exit_code']} after {format_duration(receipt[f'{step}_s'])}"
    facts["suite ran"] = receipt["protection"]
    facts |= {_KEPT[name.removesuffix("_file")]: path for name, path in kept_files(store, receipt).items()}
    lines = [f"{name:<13}{excerpt(value, 600)}" for name, value in facts.items() if value]
    return "\n\n".join(filter(None, (headline(receipt), "\n".join(lines), "\n".join(receipt["notes"]))))


def _tokens(receipt: Receipt) -> str:
    if receipt["total_tokens"] is None:
        return "not reported"
    return "{total_tokens:,} ({prompt_tokens:,} in, {completion_tokens:,} out)".format(**receipt)


def listing(receipts: Sequence[Receipt]) -> str:
    row = "{:<8.8}  {:<23}  {:<12.12}  {:<12.12}  {:<13}  {:<20}  {}".format
    lines = [row("run", "at", "commit", "patch", "outcome", "layer", "model")]
    for r in receipts:
        hashes, end = (
            (r["git_commit"], r["patch_sha256"] or "-"),
            (r["outcome"] or "unfinished", r["layer"] or "-"),
        )
        lines.append(row(r["run_id"], format_time(r["at"]), *hashes, *end, excerpt(r["model"] or "-", 60)))
    return "\n".join(lines) if receipts else "The ledger holds no patch runs."


def comparison(differences: dict[str, list[Any]]) -> str:
    shown = {name: [excerpt(str(value), 300) for value in pair] for name, pair in differences.items()}
    return (
        "\n".join(f"{name}\n  - {a}\n  + {b}" for name, (a, b) in shown.items()) or "They are the same run."
    )
