"""`twoclocks triage`: explain a failed log, with checked citations."""

import argparse
import os
import sys
from typing import TYPE_CHECKING, BinaryIO

from twoclocks.cli.options import endpoint_arguments, endpoint_from
from twoclocks.cli.output import emit_result, say
from twoclocks.cli.session import command_session
from twoclocks.control.running import plane_and_ledger
from twoclocks.control.session import Session
from twoclocks.errors import BadInput, Exit
from twoclocks.ledger.store import open_store
from twoclocks.triage.extract import Extract

if TYPE_CHECKING:
    from twoclocks.triage.records import TriageSettings


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", nargs="?", default="-", metavar="LOG", help="a file; - or nothing reads standard input")
    add("--model", action="append", required=True, help="repeat it for a ladder, from cheap to strong")
    add("--slice-tokens", metavar="N", help="about how much of the log one call carries (default: 2000)")
    add("--max-tokens", metavar="N", help="the cap on a reply (default: 1024)")
    add("--max-attempts", type=int, default=5, metavar="N", help="dispatches of one question (default: 5)")
    add("--name", default="log", help="the same name and question resume; a new name asks again")
    add("--submit", action="store_true", help="run it on the workers, and wait for the result")
    endpoint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not (args.url or args.endpoint):
        raise BadInput("Say where the model is, with --url or --endpoint.")
    if args.max_attempts < 1:
        raise BadInput("--max-attempts must be 1 or more.")
    address, ledger = plane_and_ledger(args.ledger) if args.submit else (None, args.ledger)
    with (
        _opened(args.log) as stream,
        Session(address=address) if args.submit else command_session() as session,
    ):
        from twoclocks.settings.validation import validated
        from twoclocks.triage.reader import read_log
        from twoclocks.triage.records import TriageSettings

        given = {"endpoint": endpoint_from(args), "models": args.model}
        given |= {name: value for name in ("slice_tokens", "max_tokens") if (value := getattr(args, name))}
        settings = validated(TriageSettings, given, "The triage's flags")
        settings.endpoint.key()
        session.connect()
        from twoclocks.blocks.scrubbing import scrub_saved_secrets

        session.run(lambda: scrub_saved_secrets(settings.endpoint))
        extract = read_log(stream, "Standard input" if args.log == "-" else args.log)
        return session.run(lambda: _triage(args, ledger, settings, extract))


def _opened(path: str) -> BinaryIO:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise BadInput("Name a log file, or pipe one in.")
    try:
        return sys.stdin.buffer if path == "-" else open(os.path.expanduser(path), "rb")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None


async def _triage(
    args: argparse.Namespace, ledger: str | None, settings: "TriageSettings", extract: Extract
) -> Exit:
    from twoclocks.control.submit import run_and_wait, save_keys, workers_ledger
    from twoclocks.flows.triage import triage
    from twoclocks.tasks.steps import exit_status, run_here
    from twoclocks.triage import show
    from twoclocks.triage.records import store_plan
    from twoclocks.triage.run import TriageRun

    if args.submit:
        store = await workers_ledger(ledger)
        (endpoint,) = await save_keys([settings.endpoint], say)
        settings = settings.model_copy(update={"endpoint": endpoint})
    else:
        store = open_store(ledger)
    name = await store_plan(store, args.name, settings, extract)
    parameters = {"name": name, "max_attempts": args.max_attempts, "label": args.label or ""}
    if args.submit:
        state = await run_and_wait("triage", parameters, say)
    else:
        state = (await run_here(triage, parameters | {"ledger": ledger}, say)).state
    result = (await TriageRun.open(store, name)).result()
    emit_result(args.json, result, show.describe(result))
    return exit_status(state)
