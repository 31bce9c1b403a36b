"""A config's prompts, and the messages that promptfoo would send for each row."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.masking import in_each_text
from twoclocks.promptfoo import files
from twoclocks.promptfoo.findings import Findings, NotConvertible
from twoclocks.promptfoo.nunjucks import is_literal, js_json, names_in, rendered
from twoclocks.promptfoo.rows import Row

_TEXT_FILES = (".txt", ".md", ".j2")


@dataclass
class Prompt:
    """`text` is a template, or the JSON of messages that hold templates. `config` adds to its provider's."""

    name: str
    text: str
    config: dict[str, Any] = field(default_factory=dict)

    def messages(self, row: Row) -> list[Any]:
        text, variables = row.prefix + self.text + row.suffix, row.variables
        if (structure := _json(text)) is not None:
            return as_messages(js_json(in_each_text(lambda one: rendered(one, variables), structure), 2))
        variables = {name: _filled(value, variables) for name, value in variables.items()}
        return as_messages(text if is_literal(text) else rendered(text, variables))


def read_prompts(given: Any, folder: Path, findings: Findings) -> list[Prompt]:
    if isinstance(given, dict):
        given = [{"raw": raw, "label": label} for raw, label in given.items()]
    prompts: list[Prompt] = []
    for number, entry in enumerate(files.as_list(given) or ["{{prompt}}"], 1):
        entry = entry if isinstance(entry, dict) else {"raw": entry}
        try:
            findings.unused(f"prompt {number}", entry, ("raw", "id", "label", "config"))
            config = files.as_mapping(entry.get("config"), "a prompt's `config`")
            for name, text in list(_texts(entry.get("raw") or entry.get("id"), folder)):
                prompts.append(Prompt(str(entry.get("label") or name or f"prompt-{number}"), text, config))
        except NotConvertible as why:
            findings.left_out(f"prompt {number}", f"a prompt is left out: {why}")
    return prompts


def _texts(raw: Any, folder: Path) -> Iterator[tuple[str | None, str]]:
    """Each prompt that an entry gives, with its file's name if it has one."""
    if not isinstance(raw, str):
        raise NotConvertible("it is not text or a file")
    if raw.startswith(("exec:", "portkey://", "langfuse://", "helicone://")):
        raise NotConvertible(f"`{raw.partition(':')[0]}` is neither run nor called")
    endings = (*_TEXT_FILES, *files.DATA_FILES, *files.CODE_FILES, ".jsonl", ".csv")
    named = any(part.endswith(endings) for part in (raw, raw.rpartition(":")[0]))
    if "\n" in raw or not (files.is_reference(raw) or (named and "{{" not in raw)):
        yield None, raw
        return
    for path in files.named_files(raw, folder):
        text = files.file_text(path)
        if path.suffix == ".txt":
            marked = "\n".join("\0" if line.strip() == "---" else line for line in text.split("\n"))
            yield from ((path.stem, part.strip()) for part in marked.split("\0") if part.strip())
        elif path.suffix in _TEXT_FILES:
            yield path.stem, text
        elif path.suffix in files.DATA_FILES:
            yield path.stem, _messages_file(path, text, folder)
        else:
            raise NotConvertible(f"{path.name} is not text, Markdown, JSON or YAML")


def _messages_file(path: Path, text: str, folder: Path) -> str:
    """A file that is valid only once it is filled in is a template as a whole."""
    try:
        data = _json(text) if path.suffix == ".json" else files.parsed(text, path.name)
    except BadInput:
        return text
    return text if data is None else js_json(files.loaded(data, folder))


def as_messages(text: str) -> list[Any]:
    """promptfoo reads a prompt as messages if it is a list in JSON or YAML."""
    try:
        data = files.parsed(text, "A prompt") if text.lstrip().startswith("- role:") else _json(text)
    except BadInput:
        raise NotConvertible("its messages are not YAML once they are filled in") from None
    return data if isinstance(data, list) else [{"role": "user", "content": text}]


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    """A variable is a template too, unless it names one that the row lacks."""
    if not isinstance(value, str) or is_literal(value):
        return value
    return value if names_in(value) - {"env", *variables} else rendered(value, variables)
