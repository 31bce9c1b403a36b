"""Finding a benchmark's sweep file by its name."""

import difflib
from importlib.resources import files
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.text import excerpt, letters

PREFIX = "bench:"
FOLDER = Path(str(files("twoclocks.data"))) / "benchmarks"


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def is_benchmark(source: object) -> bool:
    """Whether a sweep is given as `bench:NAME`."""
    return isinstance(source, str) and source.lower().startswith(PREFIX)


def entry_path(source: str) -> Path:
    """The file of `bench:NAME`. `bench:MMLU-Pro` is `bench:mmlu_pro`."""
    by_letters = {letters(name): name for name in names()}
    wanted = letters(source[len(PREFIX) :])
    if wanted not in by_letters:
        close = difflib.get_close_matches(wanted, by_letters, 1)
        hint = (
            f"Did you mean {PREFIX}{by_letters[close[0]]}?" if close else f"Choose from {', '.join(names())}."
        )
        raise BadInput(f"There is no benchmark {excerpt(source, 60)}. {hint}")
    return FOLDER / f"{by_letters[wanted]}.yaml"
