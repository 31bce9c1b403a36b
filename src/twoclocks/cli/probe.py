"""`twoclocks probe`: measure this host and the path to a model."""

import argparse
import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twoclocks.cli.options import endpoint_arguments, endpoint_from
from twoclocks.cli.output import emit_result, say
from twoclocks.cli.overwrite import check_output_file
from twoclocks.cli.session import command_session
from twoclocks.control.running import plane_and_ledger
from twoclocks.control.session import Session
from twoclocks.durations import format_time
from twoclocks.errors import BadInput, Exit
from twoclocks.ledger.store import open_store
from twoclocks.probe.host import changed

if TYPE_CHECKING:
    from twoclocks.probe.records import Probes, ProbeSettings

_LAST = 60


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help="the model to call; with no endpoint, the host alone is probed")
    add("--pairs", metavar="N", help="pairs of a live and a replay call (default: 20)")
    add(
        "--replay-url",
        metavar="URL",
        help="a `twoclocks replay` (default: the control plane, else a local one)",
    )
    add("--box", metavar="NAME", help="this machine's lasting name (default: the work pool, else the host)")
    instead = parser.add_argument_group("in place of a probe")
    mode = instead.add_mutually_exclusive_group()
    mode.add_argument("--schedule", metavar="CRON", help="run this probe on the workers at these UTC times")
    mode.add_argument("--diff", nargs=2, metavar=("A", "B"), help="compare two probes, by number or box")
    mode.add_argument("--history", action="store_true", help="list earlier probes and missed nights")
    instead.add_argument("--html", type=Path, metavar="FILE", help="write the history as a page with plots")
    instead.add_argument(
        "--last", type=int, metavar="N", help=f"history entries for each box and model (default: {_LAST})"
    )
    endpoint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    listing = args.history or args.html or args.last is not None
    if listing and (args.diff or args.schedule is not None):
        raise BadInput("--html and --last belong to --history. Leave them out.")
    if (listing or args.diff) and any((args.url, args.endpoint, args.model, args.pairs, args.replay_url)):
        raise BadInput(
            "--history, --html and --diff read earlier probes, and call nothing. Run the probe first."
        )
    if listing or args.diff:
        from twoclocks.probe.records import open_probes

        probes = asyncio.run(open_probes(open_store(args.ledger))).state
        return _history(probes, args) if listing else _diff(probes, args)
    return _probe(args) if args.schedule is None else _schedule(args)


def _settings(args: argparse.Namespace) -> "ProbeSettings":
    from twoclocks.probe.records import ProbeSettings
    from twoclocks.settings.validation import validated

    given = {name: getattr(args, name) for name in ("model", "pairs", "replay_url", "box", "label")}
    settings = validated(ProbeSettings, given | {"endpoint": endpoint_from(args)}, "The probe's flags")
    if settings.endpoint and not settings.endpoint.block:
        settings.endpoint.key()
    return settings


def _probe(args: argparse.Namespace) -> int:
    async def take_probe() -> Exit:
        from twoclocks.flows.probe import probe
        from twoclocks.probe.records import open_probes, result, samples
        from twoclocks.probe.show import describe_probe
        from twoclocks.tasks.process import open_ledger
        from twoclocks.tasks.steps import exit_status, run_here

        ending = await run_here(probe, settings.model_dump(exclude_unset=True) | {"ledger": args.ledger}, say)
        log = await open_probes(await open_ledger(args.ledger))
        (own,) = (row for row in log.state.probes() if row["run"] == ending.result)
        emit_result(args.json, result(own) | {"samples": samples(log, own)}, describe_probe(own))
        return exit_status(ending.state)

    with command_session() as session:
        settings = _settings(args)
        return session.run(take_probe)


def _schedule(args: argparse.Namespace) -> int:
    from twoclocks.probe.nights import next_due

    cron = " ".join(args.schedule.split())
    due, settings = next_due(cron, time.time()), _settings(args)
    address, ledger = plane_and_ledger(args.ledger)

    async def save() -> dict[str, Any]:
        from twoclocks.control.probes import schedule_probe

        return await schedule_probe(ledger, settings, cron, say)

    with Session(address=address) as session:
        saved = session.run(save)
    endpoint = settings.endpoint
    what = f"{settings.model} at {endpoint.block or endpoint.url}" if endpoint else "the host alone"
    text = f"A worker will probe {what} at {cron!r}, next at {format_time(due)}."
    emit_result(args.json, {"cron": cron, "next": due, "settings": saved}, text)
    return Exit.DONE


def _diff(probes: "Probes", args: argparse.Namespace) -> int:
    from twoclocks.probe.show import describe_changes

    before, after = map(probes.find, args.diff)
    changes = changed(before["baseline"], after["baseline"])
    heading = f"From probe {before['commit']} of {before['box']} to probe {after['commit']} of {after['box']}"
    result = {"before": before["commit"], "after": after["commit"], "changed": changes}
    emit_result(args.json, result, "\n".join(describe_changes(heading, changes)))
    return Exit.DONE


def _history(probes: "Probes", args: argparse.Namespace) -> int:
    from twoclocks.probe.history import history, history_page, history_text, series_as_json

    if args.last is not None and not 1 <= args.last <= 1000:
        raise BadInput("--last must be from 1 to 1,000.")
    if args.html:
        check_output_file("--html", args.html.expanduser())
    boxes = history(probes, time.time(), args.last or _LAST, args.box)
    if args.box and not boxes:
        raise BadInput(f"No probe has run on the box {args.box!r}. Leave out --box to see them all.")
    if args.html:
        try:
            args.html.expanduser().write_text(history_page(boxes), encoding="utf-8")
        except OSError as error:
            raise BadInput(f"--html cannot write {args.html}: {error.strerror}. Give another path.") from None
    result = {"series": series_as_json(boxes), "boxes": {box.name: box.entries for box in boxes}}
    emit_result(args.json, result, history_text(boxes))
    return Exit.DONE
