"""A CSV file of tests, whose columns that start with two underscores are not variables."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.promptfoo import files

# promptfoo takes any other word before a colon as part of a text that the output must equal.
_TYPES = """
    agent-rubric answer-relevance bleu classifier contains contains-all contains-any contains-html contains-json
    contains-sql contains-xml context-faithfulness context-recall context-relevance conversation-relevance cost equals
    factuality finish-reason g-eval gleu guardrails icontains icontains-all icontains-any is-html is-json is-refusal
    is-sql is-valid-function-call is-valid-openai-function-call is-valid-openai-tools-call is-xml javascript latency
    levenshtein llm-rubric meteor model-graded-closedqa model-graded-factuality moderation perplexity perplexity-score
    pi python regex rouge-l rouge-n rouge-s ruby search-rubric similar skill-used starts-with tool-call-f1
    trace-error-spans trace-span-count trace-span-duration webhook word-count
"""
_NAMES = "|".join(sorted(_TYPES.split(), key=len, reverse=True))
_ASSERTION = re.compile(rf"((?:not-)?(?:{_NAMES}|trajectory))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_OTHER_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_DEFAULT_THRESHOLD = 0.75


def csv_tests(path: Path) -> list[dict[str, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), files.MAX_FILE_BYTES))
    text = files.file_text(path)
    separator = next((one for one in ",;\t" if one in text.lstrip().partition("\n")[0]), ",")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        header, *rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))] or [(1, [])]
    except csv.Error:
        raise BadInput(
            f"{path}, line {reader.line_num}: a quote is out of place or unclosed. Mend it."
        ) from None
    names = [name.strip() for name in header[1]]
    if names and names[0].startswith("sep="):
        raise BadInput(f"{path}: its first line must hold the column names. Delete the sep= line.")
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise BadInput(f"{path}: two columns have one name. Rename one, as in __expected1 and __expected2.")
    for line, row in rows:
        if len(row) != len(names):
            raise BadInput(
                f"{path}, line {line}: this row has {len(row)} cells, and the first has {len(names)}. "
                "Put the column names first, and a cell that holds a comma in double quotes."
            )
        if any(name.strip().startswith("__expected") for name in row):
            raise BadInput(f"{path}, line {line}: this looks like the column names. Make them the first row.")
    return [_test(dict(zip(names, row, strict=True)), f"{path}, line {line}") for line, row in rows]


def _test(row: dict[str, str], where: str) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    thresholds = {}
    for name, cell in row.items():
        if not name.startswith("__"):
            if name.casefold().lstrip("_").startswith("expected") and name.startswith("_"):
                raise BadInput(f"{where}: the column {name} needs two underscores to hold checks. Rename it.")
            test["vars"] |= {name: cell} if name else {}
        elif not cell.strip():
            continue
        elif name.startswith("__expected"):
            test["assert"].append(_assertion(cell.strip()))
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name == "__threshold":
            test["threshold"] = _number(cell, where)
        elif name.startswith("__metadata:"):
            test["metadata"][name.partition(":")[2]] = cell
        elif setting := re.fullmatch(r"__config:__expected(\d{0,4}):threshold", name):
            thresholds[int(setting[1] or 1)] = _number(cell, where)
        elif name.casefold().startswith("__expected"):
            raise BadInput(f"{where}: the column {name} must be in lower case to hold checks. Rename it.")
        else:
            test[name[2:]] = cell
    for number, assertion in enumerate(test["assert"], 1):
        assertion |= {"threshold": thresholds[number]} if number in thresholds else {}
    return test


def _number(cell: str, where: str) -> float:
    if not re.fullmatch(r"\d{1,30}(\.\d*)?|\.\d+", cell.strip()):
        raise BadInput(f"{where}: a threshold is not a number. Write it like 0.5.")
    return float(cell)


def _assertion(cell: str) -> dict[str, Any]:
    """A cell such as `icontains: paris`, `latency(500)`, or a text that the output must equal."""
    name, colon, rest = cell.partition(":")
    if colon and name in _OTHER_NAMES:
        cell = f"{_OTHER_NAMES[name]}:{rest}"
    if not (found := _ASSERTION.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, threshold, value = found.groups()
    assertion = {"type": kind, "value": value and value.strip()}
    if threshold or kind in ("latency", "cost"):
        assertion["threshold"] = float(threshold or _DEFAULT_THRESHOLD)
    return assertion
