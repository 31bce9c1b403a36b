"""`twoclocks delete`."""

import argparse
import asyncio
import sys

from twoclocks.cli.output import emit_result, say
from twoclocks.errors import BadInput, Exit


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="+", help="a sweep, as `twoclocks list` names it")
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask first")
    parser.add_argument("--force", action="store_true", help="even if it is running; that run then stops")


def run(args: argparse.Namespace) -> int:
    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import existing_sweep
    from twoclocks.sweep.delete import delete_sweeps, refuse_if_running, removing_store

    store, names = removing_store(open_store(args.ledger)), list(dict.fromkeys(args.names))
    sweeps, listed = [existing_sweep(store, name) for name in names], ", ".join(names)

    def refuse_running_sweeps() -> None:
        for files in [] if args.force else sweeps:
            refuse_if_running(files)

    refuse_running_sweeps()
    if not args.yes:
        if not _confirmed(f"Delete {listed} from {store.address}, with every case and answer? [y/N]"):
            emit_result(args.json, {"ledger": store.address, "deleted": []}, "Nothing was deleted.")
            return Exit.FAILED
        refuse_running_sweeps()  # One may have started while the question stood.
    asyncio.run(delete_sweeps(store, names))
    text = f"Deleted {listed}. What was spent still counts in `twoclocks spend`."
    emit_result(args.json, {"ledger": store.address, "deleted": names}, text)
    return Exit.DONE


def _confirmed(question: str) -> bool:
    say(question)
    answer = sys.stdin.readline() if sys.stdin and sys.stdin.isatty() else None
    if answer is None:
        raise BadInput("There is no terminal to answer from, so nothing was deleted. Add --yes.")
    return answer.strip().lower() in ("y", "yes")
