"""A config's tests as rows: merged with `defaultTest`, one for each combination of their variables."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.promptfoo import files
from twoclocks.promptfoo.assertions import Assertions, unconverted
from twoclocks.promptfoo.findings import Findings, NotConvertible
from twoclocks.promptfoo.javascript import Check
from twoclocks.promptfoo.nunjucks import js_json, js_text
from twoclocks.promptfoo.tables import csv_tests

MAX_ROWS = 100_000
_OTHER_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_MEDIA = re.compile(
    r"\.(pdf|jpe?g|png|gif|webp|bmp|svg|tiff?|heic|avif|mp[34]|m4a|wav|ogg|flac|webm|mov)", re.I
)
_CHANGE_THE_TEST = ("provider", "providers", "prompts", "providerOutput", "assertScoringFunction")
_KEYS = ("description", "vars", "assert", "threshold", "options", "metadata")
_OPTIONS = ("prefix", "suffix", "provider", "rubricPrompt", "factuality", "runSerially")
_OPTIONS_ON_OR_OFF = ("disableVarExpansion", "disableDefaultAsserts")


@dataclass
class Row:
    """One case. Its prompt is each of the config's, between `prefix` and `suffix`."""

    id: str
    checks: list[Check]
    variables: dict[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    about: dict[str, Any] = field(default_factory=dict)
    prefix: str = ""
    suffix: str = ""


class Rows:
    """Reads the rows of a config. `graders` collects the provider that each judge asks for."""

    def __init__(self, config: dict[str, Any], folder: Path, findings: Findings) -> None:
        self.config, self.folder, self.findings = config, folder, findings
        self.graders: list[Any] = []

    def read(self) -> list[Row]:
        rows: list[Row] = []
        for number, test in enumerate(self._all_tests(), 1):
            try:
                rows += self._rows(self._with_defaults(test), number)
            except NotConvertible as why:
                self.findings.left_out(f"test-{number}", why)
                self.findings.checks += _count(test.get("assert")) if isinstance(test, dict) else 0
                rows.append(Row(f"test-{number}", [unconverted(why)]))
            if len(rows) > MAX_ROWS:
                raise _too_many()
        return rows

    def _all_tests(self) -> Iterator[Any]:
        """Each test, or in place of a file of them, the reason why it was not read."""
        config = self.config
        tests = list(self._tests(config.get("tests")))
        yield from tests if tests or config.get("scenarios") or config.get("redteam") else [{}]
        if config.get("redteam"):
            yield NotConvertible("`redteam` generates its tests as promptfoo runs")
        for scenario in self._tests(config.get("scenarios")):
            if not isinstance(scenario, dict):
                yield scenario
                continue
            own = list(self._tests(scenario.get("tests"))) or [{}]
            for shared, test in itertools.product(self._tests(scenario.get("config")), own):
                try:
                    yield _merged(self._loaded(shared), self._loaded(test))
                except NotConvertible as why:
                    yield why

    def _tests(self, given: Any) -> Iterator[Any]:
        for entry in files.as_list(given):
            source = entry.get("path") if isinstance(entry, dict) else entry
            if not isinstance(source, str):
                yield entry
                continue
            try:
                for path in files.named_files(source, self.folder):
                    if path.suffix.lower() == ".csv":
                        found: list[Any] = csv_tests(path)
                    elif path.suffix.lower() in (*files.DATA_FILES, ".jsonl"):
                        found = [_beside(path, test) for test in files.as_list(files.file_data(path))]
                    else:
                        raise NotConvertible(f"{path.name} is not CSV, JSON or YAML")
                    yield from found or [NotConvertible(f"{path.name} has no tests")]
            except NotConvertible as why:
                yield NotConvertible(f"a file of tests is left out: {why}")

    def _loaded(self, given: Any) -> dict[str, Any]:
        """A test with the variables and assertions that it keeps in files."""
        if isinstance(given, NotConvertible):
            raise given
        test = files.as_mapping(self._data(given), "a test")
        variables = test.get("vars")
        if isinstance(variables, str | list):
            paths = [
                p for name in files.as_list(variables) for p in files.named_files(str(name), self.folder)
            ]
            variables = {k: v for p in paths for k, v in files.as_mapping(files.file_data(p), p.name).items()}
        listed = files.as_list(self._data(test.get("assert")))
        return test | {
            "vars": files.as_mapping(variables, "`vars`"),
            "assert": [one for item in listed for one in files.as_list(self._data(item))],
            **{key: files.as_mapping(test.get(key), f"`{key}`") for key in ("options", "metadata")},
        }

    def _data(self, value: Any) -> Any:
        return files.file_data(files.one_file(value, self.folder)) if files.is_reference(value) else value

    def _with_defaults(self, given: Any) -> dict[str, Any]:
        test, default = self._loaded(given), self._loaded(self.config.get("defaultTest"))
        if given and not given.keys() & {*_KEYS, *_CHANGE_THE_TEST}:
            raise NotConvertible("a test has neither `vars` nor `assert`")
        if test["options"].get("disableDefaultAsserts") is True:
            default["assert"] = []
        return _merged(default, test)

    def _rows(self, test: dict[str, Any], number: int) -> Iterator[Row]:
        options, threshold = test["options"], test.get("threshold")
        if not isinstance(threshold, int | float | None):
            raise NotConvertible("a test's `threshold` is not a number")
        self.findings.unused(f"test-{number}", test, (*_KEYS, *_CHANGE_THE_TEST))
        combinations = (
            [test["vars"]] if options.get("disableVarExpansion") else self._combinations(test["vars"])
        )
        for place, variables in enumerate(combinations, 1):
            name = f"test-{number}-{place}" if len(combinations) > 1 else f"test-{number}"
            about = {key: test[key] for key in ("description", "metadata") if test.get(key)}
            row = Row(name, [], variables, threshold, about, *(js_text(options.get(k)) for k in _OPTIONS[:2]))
            try:
                row.variables = self._resolved(variables)
                self._refuse_changes(test)
            except NotConvertible as why:
                self.findings.left_out(name, why)
                self.findings.checks += _count(test["assert"])
                row.checks = [unconverted(why)]
            else:
                reader = Assertions(row.variables, options, self.folder, name, self.findings, self.graders)
                row.checks = reader.checks(test["assert"], threshold is not None)
            if not row.checks:
                self.findings.note(name, "a test with no assertion passes any reply, as in promptfoo")
                row.checks, row.threshold = [{"type": "length", "min": 0}], None
            yield row

    def _refuse_changes(self, test: dict[str, Any]) -> None:
        """With any of these, promptfoo would check another text than the model's reply to this prompt."""
        options = [
            f"options.{k}" for k, v in test["options"].items() if v and k not in _OPTIONS + _OPTIONS_ON_OR_OFF
        ]
        if changes := [*(key for key in _CHANGE_THE_TEST if test.get(key)), *options]:
            raise NotConvertible(f"a test has `{changes[0]}`")
        if self.config.get("extensions"):
            raise NotConvertible("`extensions` is code that may change any test, and is not run")

    def _combinations(self, variables: dict[str, Any]) -> list[dict[str, Any]]:
        """A list that starts with text, or a pattern of files, gives a row for each item."""
        choices = []
        for value in variables.values():
            if files.is_reference(value) and "*" in value:
                choices.append(
                    [f"{files.PREFIX}{p.absolute()}" for p in files.named_files(value, self.folder)]
                )
            else:
                choices.append(
                    value if isinstance(value, list) and value and isinstance(value[0], str) else [value]
                )
        if math.prod(map(len, choices)) > MAX_ROWS:
            raise _too_many()
        return [dict(zip(variables, chosen, strict=True)) for chosen in itertools.product(*choices)]

    def _resolved(self, given: dict[str, Any]) -> dict[str, Any]:
        """The variables with their files read, and with one another filled in, in promptfoo's five rounds."""
        variables = {name: self._content(value) for name, value in given.items()}
        for name in [name for name, value in variables.items() if isinstance(value, str)] * 5:
            if (found := _OTHER_VARIABLE.search(text := variables[name])) and found[1] in variables:
                variables[name] = text.replace(found[0], js_text(variables[found[1]]), 1)
                if len(variables[name]) > files.MAX_FILE_BYTES:
                    raise NotConvertible("a variable gives too much text")
        return variables

    def _content(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value.startswith("package:"):
            raise NotConvertible("a variable comes from a package, which is not run")
        if not files.is_reference(value):
            return value.removesuffix("\n")
        if _MEDIA.fullmatch((path := files.one_file(value, self.folder)).suffix):
            raise NotConvertible(f"a variable is a {path.suffix} file")
        return (
            js_json(files.file_data(path))
            if path.suffix in (".yaml", ".yml")
            else files.file_text(path).strip()
        )


def _beside(path: Path, test: Any) -> Any:
    """A file of tests names its files of variables from its own folder."""
    if not (isinstance(test, dict) and isinstance(test.get("vars"), str | list)):
        return test
    names = [str(name).removeprefix(files.PREFIX) for name in files.as_list(test["vars"])]
    return test | {"vars": [str(path.absolute().parent / name) for name in names]}


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    both = {key: first[key] | second[key] for key in ("vars", "options", "metadata")}
    given = {key: value for key, value in second.items() if value is not None}
    return first | given | both | {"assert": first["assert"] + second["assert"]}


def _count(assertions: Any) -> int:
    sets = [one.get("assert") if isinstance(one, dict) else None for one in files.as_list(assertions)]
    return sum(_count(inner) or 1 for inner in sets)


def _too_many() -> BadInput:
    return BadInput(
        f"With their lists of variables expanded, the tests are over {MAX_ROWS:,} cases. Split them."
    )
