"""`twoclocks audit`."""

import argparse

from twoclocks.cli.output import emit, emit_json
from twoclocks.errors import Exit
from twoclocks.text import count

_LISTED = 20


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep")


def run(args: argparse.Namespace) -> int:
    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import existing_sweep, unit_name
    from twoclocks.results.audit import PROPERTIES, audit

    result = audit(existing_sweep(open_store(args.ledger), args.name))
    if args.json:
        emit_json(dict(result))
        return Exit.DONE if result["ok"] else Exit.FAILED
    scope = f"{count(result['units'], 'unit')} in {count(result['commits'], 'commit')}"
    lines = [f"{args.name} {'passes' if result['ok'] else 'FAILS'} the audit: {scope}."]
    damaged = bool(result["offenders"]["intact"])
    for name, offenders in result["offenders"].items():
        lines.append(f"{'FAIL' if offenders else '-' if damaged else 'ok':<5}{name}: {PROPERTIES[name]}")
        for one in offenders[:_LISTED]:
            unit = (
                unit_name(one["case_id"] or "", one["variant"] or "", one["repeat"] or 0)
                if one["key"]
                else ""
            )
            lines.append(f"       {unit} {one['problem']}")
        if len(offenders) > _LISTED:
            lines.append(f"       and {len(offenders) - _LISTED:,} more, which --json lists")
    if result["offenders"]["totality"]:
        lines.append("No run has settled those units yet. Unless one is at work, resume the sweep.")
    emit("\n".join(lines))
    return Exit.DONE if result["ok"] else Exit.FAILED
