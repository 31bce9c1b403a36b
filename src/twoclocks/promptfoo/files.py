"""A config and the files that it names, read as promptfoo reads them."""

import glob
import json
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from twoclocks.errors import BadInput
from twoclocks.promptfoo.findings import NotConvertible
from twoclocks.settings.yamlfile import MAX_YAML_DEPTH, read_text

PREFIX = "file://"
DATA_FILES = (".json", ".yaml", ".yml")
CODE_FILES = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts", ".py", ".rb", ".sh", ".go")
MAX_FILE_BYTES = 20_000_000
_MAX_VALUES = 2_000_000


class _Constructor(SafeConstructor):
    """Builds only plain data, and leaves a date as it was typed."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
_Constructor.add_constructor("tag:yaml.org,2002:value", SafeConstructor.construct_yaml_str)


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def named_files(reference: str, folder: Path) -> list[Path]:
    """The files that a path or a pattern names. Raises `NotConvertible` for code, an address or a missing file."""
    name = reference.removeprefix(PREFIX)
    if "://" in name:
        raise NotConvertible(f"{name.partition('://')[0]}:// is not fetched; save it as a file")
    if any(Path(part).suffix.lower() in CODE_FILES for part in (name, name.rpartition(":")[0])):
        raise NotConvertible(f"{name} is code, which is not run")
    if os.path.isfile(folder / name):
        return [folder / name]
    if matches := [folder / one for one in sorted(glob.glob(name, root_dir=folder, recursive=True))]:
        return [path for path in matches if path.is_file()]
    raise NotConvertible(f"there is no file {name}")


def file_text(path: Path) -> str:
    return read_text(path, MAX_FILE_BYTES).replace("\r\n", "\n")


def file_data(path: Path) -> Any:
    text = file_text(path)
    if path.suffix.lower() != ".jsonl":
        return parsed(text, str(path))
    return [parsed(line, f"{path}, line {n}") for n, line in enumerate(text.split("\n"), 1) if line.strip()]


def loaded(value: Any, folder: Path, depth: int = 0) -> Any:
    """`value` with each file reference in it replaced by the file's data or text."""
    if depth > MAX_YAML_DEPTH:
        raise NotConvertible("its files refer to each other without end")
    if isinstance(value, dict):
        return {key: loaded(item, folder, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [loaded(item, folder, depth + 1) for item in value]
    if not is_reference(value):
        return value
    path = one_file(value, folder)
    return loaded(file_data(path), folder, depth + 1) if path.suffix in DATA_FILES else file_text(path)


def one_file(reference: str, folder: Path) -> Path:
    if len(paths := named_files(reference, folder)) != 1:
        raise NotConvertible(f"{reference} names {len(paths)} files, where one is needed")
    return paths[0]


def parsed(text: str, name: str) -> Any:
    """JSON or YAML as plain data. No message quotes a line, which may hold a key."""
    try:
        try:
            data = json.loads(text)
        except ValueError:
            reader = YAML(typ="safe", pure=True)
            reader.Constructor = _Constructor
            reader.composer.warn_double_anchors = False
            data = reader.load(text)
        return _Expansion(data, name).plain(data, 0)
    except (YAMLError, ValueError, TypeError, AssertionError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BadInput(
            f"{name}{f', line {mark.line + 1}' if mark else ''}: this is not YAML or JSON. Check the indentation, "
            "look for a key that is given twice, and put a value that starts with a brace in quotes."
        ) from None


class _Expansion:
    """Writes out aliases and each `$ref` to another part of the file, within a limit."""

    def __init__(self, root: Any, name: str) -> None:
        self.root, self.name, self.values = root, name, 0

    def plain(self, value: Any, depth: int) -> Any:
        self.values += 1
        if depth > MAX_YAML_DEPTH or self.values > _MAX_VALUES:
            raise BadInput(f"{self.name} is too large or too deep with its aliases expanded. Split it.")
        if isinstance(value, list):
            return [self.plain(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            json.dumps(value, allow_nan=False)  # It refuses what a tag such as !!binary builds.
            return value
        if not all(isinstance(key, str | int | float) for key in value):
            raise TypeError("a key is not text")
        if isinstance(target := self._target(value.get("$ref")), dict):
            return self.plain(target | {k: v for k, v in value.items() if k != "$ref"}, depth + 1)
        if isinstance(target, list):
            return self.plain(target, depth + 1)
        return {str(key): self.plain(item, depth + 1) for key, item in value.items()}

    def _target(self, pointer: Any) -> Any:
        if not (isinstance(pointer, str) and pointer.startswith("#/")):
            return None
        target = self.root
        for key in pointer[2:].split("/"):
            target = target.get(key) if isinstance(target, dict) else None
        return target


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_mapping(value: Any, what: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise NotConvertible(f"{what} is not a mapping")
    return value or {}
