"""`twoclocks resolve`: replay or reject held units, or reopen errors."""

import argparse
import asyncio
from typing import Any

from twoclocks.cli.output import emit, emit_json
from twoclocks.clock import Clock
from twoclocks.errors import Exit
from twoclocks.ledger.store import open_store
from twoclocks.text import count

_ACTIONS = {
    "replay": "let the next run call held units again",
    "reject": "end held units as errors; with CASE, its other deferred units too",
    "errors": "reopen units that ended in error, in a new revision",
}
_DONE = {"replay": "released", "reject": "rejected", "errors": "reopened"}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep")
    parser.add_argument("cases", metavar="CASE", nargs="*", help="only these cases")
    parser.add_argument("--variant", help="only this variant")
    actions = parser.add_mutually_exclusive_group()
    for action, purpose in _ACTIONS.items():
        actions.add_argument(f"--{action}", dest="action", action="store_const", const=action, help=purpose)


def run(args: argparse.Namespace) -> int:
    from twoclocks.ledger.sweeps import unit_name

    result = asyncio.run(_resolve(args))
    if args.json:
        emit_json(result)
    elif args.action:
        done = result[_DONE[args.action]]
        resume = f" Resume with: {result['command']}" if done and args.action != "reject" else ""
        emit(f"{count(done, 'unit')} {_DONE[args.action]}.{resume}")
    else:
        for kind, remedy in (
            ("held", "Check their effects, then --replay or --reject"),
            ("errors", "--errors reopens them"),
        ):
            emit(f"{kind}: {len(result[kind]):,}{f'. {remedy}.' if result[kind] else ''}")
            for unit in result[kind]:
                emit(f"  {unit_name(unit['case_id'], unit['variant'], unit['repeat'])}: {unit['reason']}")
    return Exit.DONE


async def _resolve(args: argparse.Namespace) -> dict[str, Any]:
    from twoclocks.ledger.log import Log
    from twoclocks.ledger.sweeps import existing_sweep
    from twoclocks.sweep import resolve
    from twoclocks.sweep.rules import Phase
    from twoclocks.sweep.state import SweepState

    clock, cases = Clock(), set(args.cases)
    log = await Log(existing_sweep(open_store(args.ledger), args.name), SweepState(), clock).open()
    units = resolve.chosen(log.state, cases, args.variant)
    result: dict[str, Any] = {"sweep": args.name, "command": log.state.plan and log.state.plan["command"]}
    if args.action == "replay":
        result["released"] = await resolve.replay(log, units, clock.wall())
    elif args.action == "reject":
        result["rejected"] = await resolve.reject(log, units, clock.wall(), deferred_too=bool(cases))
    elif args.action == "errors":
        result["reopened"] = await resolve.reopen(log, units, clock.wall())
    left = resolve.chosen(log.state, cases, args.variant)
    held = [(status, status.reason) for status in left.values() if status.phase is Phase.HELD]
    errors = [
        (status, ", ".join(dict.fromkeys(found.values())))
        for key, status in left.items()
        if (found := resolve.errors(log.state, key))
    ]
    for kind, listed in (("held", held), ("errors", errors)):
        result[kind] = [
            {"case_id": s.case_id, "variant": s.variant, "repeat": s.repeat, "reason": reason}
            for s, reason in listed
        ]
    return result
