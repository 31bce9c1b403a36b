"""The command line. Each command is a module with `arguments(parser)` and `run(args)`.

Only the chosen command is imported, and it imports what is slow inside `run`, so that help is quick.
"""

import argparse
import importlib
import os
import sys
from typing import NoReturn

from twoclocks.cli.output import emit_json, leave, say
from twoclocks.errors import BadInput, Exit, TwoclocksError
from twoclocks.text import storable

COMMANDS = {
    "demo": "run a recorded sweep, kill it part-way and resume it; needs no key or network",
    "init": "write a sample sweep and prefect.yaml",
    "sweep": "start or resume a sweep",
    "plan": "say whether a sweep fits the lease and the budget; dispatches no case",
    "summary": "counts, pass rates and verdicts of a sweep, and its reports",
    "list": "list the sweeps in the ledger",
    "show": "show every attempt of a sweep or a case, and what to do next",
    "audit": "check that the ledger accounts for every unit of a sweep",
    "resolve": "replay or reject held units, or reopen errors",
    "spend": "show tokens and requests used, and what is left",
    "drill": "kill a copy of a sweep again and again, and check each resume",
    "probe": "measure this host and the path to a model",
    "replay": "serve recorded replies with set delays, limits and faults",
    "triage": "explain a failed log, with checked citations",
    "patch": "gate, apply and test a model's patch, with a receipt",
    "up": "run the control plane: Prefect's server and UI, the ledger and the deployments",
    "worker": "take runs from a control plane",
    "submit": "store a sweep in the ledger and run it on the workers",
}
_EXITS = (
    "exit status: 0 done; 1 a check failed; 2 bad input, or the sweep cannot fit its lease; "
    "3 finished, but some units can never be scored; 75 unfinished, run it again"
)


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="twoclocks", description="Model evaluations that account for every case.", epilog=_EXITS
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"twoclocks.cli.{name}")
            module.arguments(command)
            command.add_argument(
                "--ledger", metavar="PATH|URL", help="default: TWOCLOCKS_LEDGER, else your own"
            )
            command.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
            command.set_defaults(run=module.run)
    return parser


def main() -> NoReturn:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps about 35 MB more.
    parser = _parser(next(iter(sys.argv[1:]), None))
    args = parser.parse_args()
    if args.version:
        from importlib.metadata import version

        print(f"twoclocks {version('twoclocks')}")
        sys.exit(Exit.DONE)
    if args.command is None:
        parser.print_help(sys.stderr)
        sys.exit(Exit.BAD_INPUT)
    try:
        if unreadable := [word for word in sys.argv[1:] if storable(word) != word]:
            raise BadInput(f"{unreadable[0]!a} is not text in this locale. Set LC_ALL=C.UTF-8.")
        status = args.run(args)
    except (TwoclocksError, KeyboardInterrupt) as error:
        message = str(error) or "Interrupted."
        say(f"twoclocks: {message}")
        if args.json:
            emit_json({"error": message})
        status = error.exit_status if isinstance(error, TwoclocksError) else Exit.UNFINISHED
    leave(int(status))
