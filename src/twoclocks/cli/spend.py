"""`twoclocks spend`."""

import argparse
import time

from twoclocks.cli.output import emit, emit_json
from twoclocks.errors import Exit


def arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the common flags."""


def run(args: argparse.Namespace) -> int:
    from twoclocks.calls.spend import read_spend
    from twoclocks.ledger.store import open_store
    from twoclocks.report.spend import spend_notes, spend_tables
    from twoclocks.tables import aligned

    store = open_store(args.ledger)
    spend = read_spend(store, time.time())
    if args.json:
        emit_json(spend)
        return Exit.DONE
    tables = ("\n".join(aligned([table.header, *table.rows], table.labels)) for table in spend_tables(spend))
    emit(
        "\n\n".join([*tables, *spend_notes(spend)])
        or f"No call has been made with the ledger at {store.address}."
    )
    return Exit.DONE
