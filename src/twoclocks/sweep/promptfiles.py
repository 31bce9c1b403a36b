"""Prompts and tools kept in files. Their text goes into the sweep's settings, so that a worker needs no file."""

import json
import os
from pathlib import Path
from typing import Any

from twoclocks.cases.tools import read_tools
from twoclocks.cases.values import TOO_DEEP
from twoclocks.errors import BadInput
from twoclocks.settings.yamlfile import read_text, read_yaml_value
from twoclocks.sweep.matrix import with_each_prompt

FILE_PREFIX = "file://"
_NOT_TEMPLATES = (".json", ".yaml", ".yml", ".py", ".js")


def with_prompt_files(settings: dict[str, Any], root: Path) -> dict[str, Any]:
    """A sweep's settings, with the text of each file that a template names. Paths are relative to `root`."""
    settings = dict(_with_prompts(settings, root))
    if isinstance(variants := settings.get("variants"), dict):
        settings["variants"] = {name: _with_prompts(variant, root) for name, variant in variants.items()}
    if isinstance(matrix := settings.get("matrix"), dict):
        settings["matrix"] = with_each_prompt(matrix, lambda variant: _with_prompts(variant, root))
    if "scorer" in settings:
        settings["scorer"] = _with_texts(settings["scorer"], ("rubric",), root)
    if isinstance(scorers := settings.get("scorers"), dict):
        settings["scorers"] = {name: _with_texts(one, ("rubric",), root) for name, one in scorers.items()}
    return settings


def named_file(template: str) -> str | None:
    """The path in `file://PATH`. A text of several lines, or with a variable, only starts like one."""
    line = template.strip()
    is_path = line.startswith(FILE_PREFIX) and "\n" not in line and "{{" not in line
    return line.removeprefix(FILE_PREFIX) if is_path else None


def _with_prompts(holder: Any, root: Path) -> Any:
    holder = _with_texts(holder, ("prompt", "system"), root)
    if isinstance(holder, dict) and isinstance(holder.get("messages"), list):
        holder["messages"] = [_with_texts(message, ("content",), root) for message in holder["messages"]]
    if isinstance(holder, dict) and isinstance(holder.get("turns"), list):
        holder["turns"] = [_text(turn, "turns", root) for turn in holder["turns"]]
    if isinstance(holder, dict) and "tools" in holder:
        holder["tools"] = _tools(holder["tools"], root)
    return holder


def _tools(given: Any, root: Path) -> Any:
    """The tools in a JSON or YAML file. What names no file is left for the setting to judge."""
    name = given["file"] if isinstance(given, dict) and given.keys() == {"file"} else given
    if isinstance(given, str):
        name = named_file(given) or (given if given.lower().endswith((".json", ".yaml", ".yml")) else None)
    if not isinstance(name, str | os.PathLike):
        return given
    text, path = _read(name, "tools", root), root / os.path.expanduser(name)
    try:
        return read_tools(
            read_yaml_value(path) if path.suffix.lower() in (".yaml", ".yml") else json.loads(text)
        )
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}, line {error.lineno}: this is not JSON ({error.msg}). Correct it.") from None
    except RecursionError:
        raise BadInput(f"{path}: {TOO_DEEP}.") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}.") from None


def _with_texts(holder: Any, keys: tuple[str, ...], root: Path) -> Any:
    if not isinstance(holder, dict):
        return holder
    return holder | {key: _text(holder[key], key, root) for key in keys if key in holder}


def _text(given: Any, key: str, root: Path) -> Any:
    """What is neither `file://PATH` nor `{file: PATH}` is left for the setting to judge."""
    if isinstance(given, dict) and given.keys() == {"file"} and isinstance(given["file"], str | os.PathLike):
        return _read(given["file"], key, root)
    if isinstance(given, os.PathLike):
        return _read(given, key, root)
    if not isinstance(given, str):
        return given
    if (path := named_file(given)) is not None:
        if path.lower().endswith(_NOT_TEMPLATES):
            raise BadInput(
                f"`{key}` takes a file of text, and {path} looks like code or messages. Write messages under "
                f"`messages`. To send the file's text as it is, write `{key}: {{file: {path}}}` in a sweep file."
            )
        return _read(path, key, root)
    path = given.strip().removeprefix("@").removeprefix("file:")
    if Path(path).suffix and os.path.isfile(root / os.path.expanduser(path)):
        raise BadInput(f"`{key}` is the name of a file. To send that file's text, write {FILE_PREFIX}{path}.")
    return given


def _read(name: str | os.PathLike[str], key: str, root: Path) -> str:
    if not os.path.exists(path := root / os.path.expanduser(name)):
        raise BadInput(f"There is no file at {path} for `{key}`. Correct the path.")
    if not (text := read_text(path).rstrip("\r\n")).strip():
        raise BadInput(f"{path} is empty. Write the text of `{key}` in it.")
    return text
