"""`twoclocks triage`: explain a failed log, with checked citations."""

import argparse
import asyncio
import os
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

from twoclocks.cli.options import endpoint_arguments, endpoint_from
from twoclocks.cli.output import emit, emit_json, say
from twoclocks.cli.session import command_session
from twoclocks.errors import BadInput, Exit

if TYPE_CHECKING:
    from prefect.client.schemas.objects import State

    from twoclocks.providers.config import Endpoint
    from twoclocks.triage.extract import Extract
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
    from twoclocks.control.running import plane_and_ledger
    from twoclocks.control.session import Session

    address, ledger = plane_and_ledger(args.ledger) if args.submit else (None, args.ledger)
    with (
        _opened(args.log) as stream,
        Session(address=address) if args.submit else command_session() as session,
    ):
        from twoclocks.settings.validation import validated
        from twoclocks.triage import show
        from twoclocks.triage.reader import read_log
        from twoclocks.triage.records import TriageSettings

        given = {"endpoint": endpoint_from(args), "models": args.model}
        given |= {name: value for name in ("slice_tokens", "max_tokens") if (value := getattr(args, name))}
        settings = validated(TriageSettings, given, "The triage's flags")
        settings.endpoint.key()
        session.run(lambda: _learn_secrets(settings.endpoint))
        extract = read_log(stream, "Standard input" if args.log == "-" else args.log)
        status, result = session.run(lambda: _triage(args, ledger, settings, extract))
        if args.json:
            emit_json(result)
        else:
            emit(show.describe(result))
    return status


async def _learn_secrets(endpoint: "Endpoint") -> None:
    from twoclocks.blocks.scrubbing import scrub_saved_secrets

    await scrub_saved_secrets(endpoint)


def _opened(path: str) -> BinaryIO:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise BadInput("Name a log file, or pipe one in.")
    try:
        return sys.stdin.buffer if path == "-" else open(os.path.expanduser(path), "rb")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None


async def _triage(
    args: argparse.Namespace, ledger: str | None, settings: "TriageSettings", extract: "Extract"
) -> tuple[Exit, dict[str, Any]]:
    from twoclocks.blocks.endpoint import save_key
    from twoclocks.control.submit import workers_ledger
    from twoclocks.flows.triage import triage
    from twoclocks.ledger.store import open_store
    from twoclocks.tasks.steps import exit_status, run_here
    from twoclocks.triage.records import store_plan
    from twoclocks.triage.run import TriageRun

    if args.submit:
        store = await workers_ledger(ledger)
        saved = await save_key(settings.endpoint)
        if saved.block != settings.endpoint.block:
            say(
                f"The model key is saved in the endpoint block {saved.block}, where every worker can read it."
            )
        settings = settings.model_copy(update={"endpoint": saved})
    else:
        store = open_store(ledger)
    name = await store_plan(store, args.name, settings, extract)
    parameters = {"name": name, "max_attempts": args.max_attempts, "label": args.label}
    if args.submit:
        state = await _run_on_a_worker(parameters)
    else:
        state = await run_here(triage, **parameters, ledger=ledger)
    return exit_status(state), (await TriageRun.open(store, name)).result()


async def _run_on_a_worker(parameters: dict[str, Any]) -> "State[Any]":
    from prefect.client.orchestration import get_client

    from twoclocks.tasks.deployed import start_run

    run = await start_run("triage", parameters, name=parameters["name"])
    say(f"Submitted {run.name}. Waiting for `twoclocks worker` to run it; Ctrl-C leaves it queued.")
    async with get_client() as client:
        while not (run.state and run.state.is_final()):
            await asyncio.sleep(1)
            run = await client.read_flow_run(run.id)
    if run.state.name == "Failed":
        raise BadInput(f"The worker could not run it: {run.state.message}")
    return run.state
