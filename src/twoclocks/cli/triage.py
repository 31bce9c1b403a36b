"""`twoclocks triage`: explain a failed log, with checked citations."""

import argparse
import asyncio
import os
import sys
from typing import TYPE_CHECKING, Any

from twoclocks.cli.options import endpoint_arguments, endpoint_from
from twoclocks.cli.output import emit, emit_json
from twoclocks.cli.session import command_session
from twoclocks.errors import BadInput, Exit, Reason

if TYPE_CHECKING:
    from twoclocks.endpoints.config import Endpoint
    from twoclocks.triage.extract import Extract

_EXITS = {"accepted": Exit.DONE, "rejected": Exit.FAILED, "unfinished": Exit.UNFINISHED}


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", nargs="?", default="-", metavar="LOG", help="a file; - or nothing reads standard input")
    add("--model", action="append", required=True, help="repeat it for a ladder, from cheap to strong")
    add("--slice-tokens", metavar="N", help="about how much of the log one call carries (default: 2000)")
    add("--max-tokens", metavar="N", help="the cap on a reply (default: 1024)")
    add("--max-attempts", type=int, default=5, metavar="N", help="dispatches of one question (default: 5)")
    add("--name", default="log", help="the same name and question resume; a new name asks again")
    endpoint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not (args.url or args.endpoint):
        raise BadInput("Say where the model is, with --url or --endpoint.")
    if args.max_attempts < 1:
        raise BadInput("--max-attempts must be 1 or more.")
    with command_session() as session:
        from twoclocks.ledger.store import open_store
        from twoclocks.triage import show
        from twoclocks.triage.climb import Climb
        from twoclocks.triage.records import TriageSettings, store_plan
        from twoclocks.yamlfile import validated

        given = {"endpoint": endpoint_from(args), "models": args.model}
        given |= {name: value for name in ("slice_tokens", "max_tokens") if (value := getattr(args, name))}
        settings = validated(TriageSettings, given, "The triage's flags")
        endpoint = settings.endpoint
        if endpoint.block:
            endpoint = session.run(lambda: _resolved(settings.endpoint))
        extract = _read(args.log, endpoint.key())
        store = open_store(args.ledger)
        name = asyncio.run(store_plan(store, args.name, settings, extract))
        parameters = {"name": name, "max_attempts": args.max_attempts, "label": args.label}
        session.run(lambda: _run_flow(parameters, args.ledger))
        result = asyncio.run(Climb.open(store, name)).result()
        if args.json:
            emit_json(result)
        else:
            emit(show.describe(result))
    if result["steps"] and result["steps"][-1]["label"] == Reason.MISCONFIGURED:
        return Exit.BAD_INPUT
    return _EXITS[result["outcome"]]


async def _resolved(endpoint: "Endpoint") -> "Endpoint":
    from twoclocks.blocks.endpoint import resolve

    return await resolve(endpoint)


def _read(path: str, key: str | None) -> "Extract":
    from twoclocks.triage.reader import read_log

    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise BadInput("Name a log file, or pipe one in.")
    try:
        with sys.stdin.buffer if path == "-" else open(os.path.expanduser(path), "rb") as stream:
            return read_log(stream, "Standard input" if path == "-" else path, [key] if key else [])
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None


async def _run_flow(parameters: dict[str, Any], ledger: str | None) -> None:
    from twoclocks.flows.triage import triage

    state = await triage(**parameters, ledger=ledger, return_state=True)
    if state.name not in ("Completed", "Deferred", "Rejected"):
        await state.aresult()  # Raises what stopped the flow.
