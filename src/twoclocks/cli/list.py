"""`twoclocks list`."""

import argparse
from typing import Any

from twoclocks.cli.output import emit, emit_json, say
from twoclocks.durations import format_minute
from twoclocks.errors import Exit, NoSuchSweep, TwoclocksError


def arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the common flags."""


def run(args: argparse.Namespace) -> int:
    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import sweep_files, sweep_names
    from twoclocks.report.wording import brief_rates
    from twoclocks.results.saved import saved_or_new_summary
    from twoclocks.tables import aligned

    store = open_store(args.ledger)
    sweeps: list[dict[str, Any]] = []
    table = [
        ["sweep", "state", "started (UTC)", "last record (UTC)", "units", "unfinished", "passed of scored"]
    ]
    for name in sweep_names(store):
        try:
            summary = saved_or_new_summary(sweep_files(store, name))
        except NoSuchSweep:  # Some stores go on listing a folder that has been emptied.
            continue
        except TwoclocksError as error:  # One damaged sweep must not hide the others.
            sweeps.append({"sweep": name, "error": str(error)})
            table.append([name, "unreadable", "", "", "", "", ""])
            say(str(error))
            continue
        sweeps.append(dict(summary))
        rates = brief_rates(summary)
        state = "complete" if summary["complete"] else "unfinished"
        dates = format_minute(summary["started_at"]), format_minute(summary["updated_at"])
        table.append([name, state, *dates, f"{summary['scheduled']:,}", f"{summary['unfinished']:,}", rates])
    if args.json:
        emit_json({"ledger": store.address, "sweeps": sweeps})
    else:
        emit(
            "\n".join(aligned(table)) if sweeps else f"No sweep yet in {store.address}. Try `twoclocks demo`."
        )
    return Exit.DONE
