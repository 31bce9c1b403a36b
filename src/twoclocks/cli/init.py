"""`twoclocks init`: write a sample sweep and prefect.yaml."""

import argparse
from importlib.resources import files
from pathlib import Path

from twoclocks.cli.output import emit_result
from twoclocks.errors import BadInput, Exit

_SOURCES = {
    "sweep.yaml": "sample/sweep.yaml",
    "cases.jsonl": "sample/cases.jsonl",
    "prefect.yaml": "prefect.yaml",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", type=Path, help="where to write (default: here)")


def run(args: argparse.Namespace) -> int:
    written, kept = [], []
    try:
        args.folder.mkdir(parents=True, exist_ok=True)
        for name, source in _SOURCES.items():
            if (target := args.folder / name).exists():
                kept.append(str(target))
            else:
                target.write_bytes(files("twoclocks.data").joinpath(source).read_bytes())
                written.append(str(target))
    except OSError as error:
        raise BadInput(f"Cannot write {error.filename}: {error.strerror}. Choose another folder.") from None
    lines = [*(f"Wrote {path}" for path in written), *(f"Kept your {path}" for path in kept)]
    sweep = args.folder / "sweep.yaml"
    lines.append(f"Set the endpoint and the models in {sweep}, then run: twoclocks sweep {sweep}")
    emit_result(args.json, {"written": written, "kept": kept}, "\n".join(lines))
    return Exit.DONE
