"""`twoclocks label`."""

import argparse
import shlex
from pathlib import Path

from twoclocks.cli.output import emit_result
from twoclocks.errors import Exit
from twoclocks.text import count


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep")
    parser.add_argument(
        "--sample",
        metavar="N",
        type=int,
        default=100,
        help="cases, each with every variant's answer (default: 100)",
    )
    parser.add_argument("--csv", metavar="FILE", required=True, help="the sheet to write; never replaced")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="draws another sample (default: 0)")


def run(args: argparse.Namespace) -> int:
    from twoclocks.ledger.store import open_store
    from twoclocks.ledger.sweeps import existing_sweep
    from twoclocks.report.label_sheet import write_sample
    from twoclocks.results.table import read_table

    table, path = read_table(existing_sweep(open_store(args.ledger), args.name)), Path(args.csv).expanduser()
    sample = write_sample(table, args.sample, args.seed, path)
    cases, rows = len({unit[0] for unit in sample["units"]}), len(sample["units"])
    ledger = ["--ledger", args.ledger] if args.ledger else []
    command = shlex.join(["twoclocks", "summary", args.name, "--labels", str(path), *ledger])
    result = {"sweep": args.name, "file": str(path), "sample": sample["id"], "seed": args.seed}
    text = (
        f"Wrote {count(rows, 'answer')} to {count(cases, 'case')} in {path}. "
        f"Mark every row 1 or 0 under `passed`, then run: {command}"
    )
    emit_result(args.json, result | {"cases": cases, "rows": rows, "command": command}, text)
    return Exit.DONE
