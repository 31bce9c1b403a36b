"""Reading the file in which a person has marked answers as passed or failed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoclocks.cases.readers import read_rows
from twoclocks.cases.table import FileOptions
from twoclocks.cases.values import as_text, listed, variable
from twoclocks.errors import BadInput
from twoclocks.text import excerpt

COLUMNS = ("case_id", "variant", "passed")
_PASSES = "1 1.0 1,0 1.00 true t yes y pass passed correct wahr vrai verdadero vero waar ja oui sí"
_FAILS = "0 0.0 0,0 0.00 false no n fail failed incorrect wrong f falsch faux falso onwaar nein non"
_MARKS = dict.fromkeys(_PASSES.split(), True) | dict.fromkeys(_FAILS.split(), False)
_ADVICE_ON_SETTINGS = re.compile(
    r"(, or name its encoding|, or if the file is|\. If quotes|\. If the file has).*"
)
"""The reader's remedies that only a sweep's `cases` could follow."""


@dataclass(frozen=True)
class Mark:
    """One row. `passed` is None until it is marked. `repeat` and `sample` are empty if the file lacks them."""

    where: str
    case_id: str
    variant: str
    repeat: str
    sample: str
    passed: bool | None


def read_marks(path: Path) -> list[Mark]:
    """The rows of a file in any format that cases can have. Other columns are passed over."""
    if not path.is_file():
        raise BadInput(f"There is no labels file at {path}. `twoclocks label` writes one.")
    options = FileOptions(set(COLUMNS), header=None, sheet=None, encoding=None, quoting=None)
    try:
        rows = list(read_rows(path, excerpt(path.name), options))
    except BadInput as error:
        raise BadInput(_ADVICE_ON_SETTINGS.sub(".", str(error)).replace("case file", "labels file")) from None
    return [mark for where, row in rows if (mark := _mark(where, row))]


def _mark(where: str, row: Any) -> Mark | None:
    named = row.items() if isinstance(row, dict) else ()
    cells = {variable(str(name)): as_text(cell).strip() for name, cell in named}
    if len(cells) < len(named) and sum(variable(str(name)) in COLUMNS for name, _ in named) > len(COLUMNS):
        raise BadInput(f"{where}: two columns could be the same one of {', '.join(COLUMNS)}. Rename one.")
    if missing := [name for name in COLUMNS if name not in cells]:
        raise BadInput(
            f"{where}: there is no column {missing[0]!r}. A labels file needs {', '.join(COLUMNS)}, and this "
            f"has {listed(cells)}."
        )
    if not (cells["case_id"] or cells["passed"]):
        return None
    if (typed := cells["passed"].casefold()) and typed not in _MARKS:
        raise BadInput(
            f"{where}: `passed` is {excerpt(cells['passed'], 40)!r}. Write 1 or 0, or leave it empty."
        )
    repeat, sample = cells.get("repeat", ""), cells.get("sample", "")
    return Mark(where, cells["case_id"], cells["variant"], repeat, sample, _MARKS.get(typed))
