"""`twoclocks init`: write a sample sweep, of two models or of an app, and prefect.yaml."""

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
_OF_AN_APP = {name: f"app/{name}" for name in ("sweep.yaml", "cases.jsonl", "app.py", "replies.jsonl")}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", type=Path, help="where to write (default: here)")
    parser.add_argument(
        "--app", action="store_true", help="write an example that evaluates an app of your own"
    )


def run(args: argparse.Namespace) -> int:
    written, kept = [], []
    if args.app:
        _check_example_is_whole(args.folder)
    try:
        args.folder.mkdir(parents=True, exist_ok=True)
        for name, source in (_SOURCES | _OF_AN_APP if args.app else _SOURCES).items():
            if (target := args.folder / name).exists():
                kept.append(str(target))
            else:
                target.write_bytes(files("twoclocks.data").joinpath(source).read_bytes())
                written.append(str(target))
    except OSError as error:
        raise BadInput(f"Cannot write {error.filename}: {error.strerror}. Choose another folder.") from None
    lines = [*(f"Wrote {path}" for path in written), *(f"Kept your {path}" for path in kept)]
    sweep = args.folder / "sweep.yaml"
    if args.app:
        lines.append(f"To try it with no model, start: twoclocks replay {args.folder / 'replies.jsonl'}")
        lines.append(f"Then, in another terminal: twoclocks sweep {sweep}")
    else:
        lines.append(f"Set the endpoint and the models in {sweep}, then run: twoclocks sweep {sweep}")
    emit_result(args.json, {"written": written, "kept": kept}, "\n".join(lines))
    return Exit.DONE


def _check_example_is_whole(folder: Path) -> None:
    """With a file of the user's kept in its midst, the example would not run."""
    for name, source in _OF_AN_APP.items():
        if (path := folder / name).is_file() and path.read_bytes() != files("twoclocks.data").joinpath(
            source
        ).read_bytes():
            raise BadInput(
                f"{path} is yours, and the example needs that name. "
                "Give it a new folder, as in: twoclocks init --app evals"
            )
