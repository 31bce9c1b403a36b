"""Reading a YAML 1.2 settings file, with errors that name its line.

The parser gives every value as text, since YAML's own types would lose what was typed: the model `3.10` is no number.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import webencodings
from ruamel import yaml
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from twoclocks.errors import BadInput
from twoclocks.settings.numbers import number, spelled
from twoclocks.settings.validation import M, Place, locate, validated
from twoclocks.text import excerpt

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 64
MAX_YAML_VALUES = 50_000
MAX_YAML_CHARS = 16_000_000
_QUOTE = 'Put a value that starts with a brace in quotes, such as "{{ input }}"'
_NO_KEY = "Put the key in an environment variable, and name that with `api_key_env: MY_KEY`"
_CUT = re.compile(r" #[^\s]")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


@dataclass(frozen=True)
class YamlFile:
    """A YAML file's values, with the line on which each stands."""

    path: Path
    data: dict[str, Any]
    lines: dict[Place, int]

    def validate(self, model: type[M], data: dict[str, Any], overrides: str | None = None) -> M:
        """`data` is this file's data with any overrides. A fault in one is laid to `overrides`."""

        def origin(place: Place) -> str:
            given = locate(data, place)[0]
            if overrides and given and _at(data, given) != _at(self.data, given):
                return overrides
            known = [place[:end] for end in range(len(place), 0, -1) if place[:end] in self.lines]
            return f"{self.path}, line {self.lines[known[0]]}" if known else str(self.path)

        return validated(model, data, origin)


def _at(data: Any, place: Place) -> list[Any]:
    """The value at `place`, as a list of one, or else an empty list."""
    found, holder = locate(data, place)
    return [holder[place[-1]]] if found == place else []


def read_text(path: Path, most_bytes: int = MAX_YAML_BYTES) -> str:
    """A sweep file or a prompt file: UTF-8, or UTF-16 with its byte-order mark."""
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise BadInput(f"{path} is over {most_bytes:,} bytes. Move its data to a case file.")
        text: str = webencodings.decode(content, "utf-8", "strict")[0]
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    return text


def read_yaml(path: Path | str) -> YamlFile:
    path = Path(path)
    reader = _Reader(path, read_text(path))
    data = reader.read()
    if not isinstance(data, dict):
        raise BadInput(f"{path} holds no settings. Write one a line, as `key: value`.")
    return YamlFile(path, data, reader.lines)


def read_yaml_value(path: Path) -> Any:
    """What a YAML file holds, which may be a list."""
    return _Reader(path, read_text(path)).read()


class _Reader:
    """Builds values from the parser's nodes. No message quotes a line, which may hold a key."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.lines: dict[Place, int] = {}
        self.values = self.chars = 0
        self.text = text

    def read(self) -> Any:
        parser = yaml.YAML(typ="base", pure=True)
        parser.composer.warn_double_anchors = False
        try:
            depth = 0
            for event in parser.parse(self.text):  # Stops at a limit, before any node is built.
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
                    event, yaml.CollectionEndEvent
                )
                self._count(event, depth, 0)
                if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
                    self._refuse(event, "tags are not read. Put a value that starts with ! in quotes")
            self.values = 0
            node = parser.compose(self.text)
        except MarkedYAMLError as error:
            raise BadInput(self._explain(error)) from None
        except AssertionError:  # The parser's way to refuse a version that it does not know.
            raise BadInput(f"{self.path} is read as YAML 1.2. Delete its %YAML line.") from None
        except (YAMLError, ValueError, OverflowError) as error:
            line = self.text.count("\n", 0, getattr(error, "position", 0)) + 1
            raise BadInput(f"{self.path}, line {line}: YAML cannot hold this character. Delete it.") from None
        return node and self._value(node, (), 0)

    def _explain(self, error: MarkedYAMLError) -> str:
        unclosed = re.search("quoted scalar|simple key|flow", error.context or "")
        mark = (unclosed and error.context_mark) or error.problem_mark or error.context_mark
        row = mark.line if mark else 0
        line = "".join(self.text.splitlines()[row : row + 1])
        problem = excerpt(re.sub(r"'[^']{8,}'", "here", error.problem or ""))
        if re.search(r"api_key\s*:", line):
            advice = _NO_KEY
        elif "\\t" in problem:
            advice = "Use spaces, not tabs"
        elif ":\u00a0" in self.text:
            advice = "A colon in this file is followed by a no-break space. Type an ordinary one"
        elif "escape" in problem:
            advice = "Put text with backslashes in single quotes"
        elif "more indented" in (error.context or ""):
            problem, advice = "a line of spaces comes before this text", "Delete those spaces"
        elif "single document" in (error.context or ""):
            problem, advice = "a second document starts here", "Keep one in a file"
        elif re.search(r"[:-]\s+\{[{%]", line):
            advice = _QUOTE
        else:
            advice = "Check the indentation and brackets, and put text that holds `: ` in quotes"
        return f"{self.path}, line {row + 1}: this is not YAML ({problem}). {advice}."

    def _refuse(self, node: Any, problem: str) -> NoReturn:
        raise BadInput(f"{self.path}, line {node.start_mark.line + 1}: {problem}.")

    def _count(self, node: Any, depth: int, chars: int) -> None:
        self.values += 1
        self.chars += chars
        if depth > MAX_YAML_DEPTH:
            self._refuse(node, f"settings are nested more than {MAX_YAML_DEPTH} levels deep. Flatten them")
        if self.values > MAX_YAML_VALUES or self.chars > MAX_YAML_CHARS:
            limits = f"{MAX_YAML_VALUES:,} values or {MAX_YAML_CHARS:,} characters"
            self._refuse(node, f"with its aliases expanded, the file has more than {limits}. Shorten it")

    def _value(self, node: yaml.Node, place: Place, depth: int) -> Any:
        self._count(node, depth, len(node.value))
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else self._scalar(node, place)
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            name = self._key(key, item, node)
            if name == "<<" and not key.style:
                for part in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    if not isinstance(part, yaml.MappingNode):
                        self._refuse(key, "`<<` merges a mapping. Give it the alias of one")
                    merged = self._value(part, place, depth + 1) | merged
                continue
            if name in own:
                first = self.lines[*place, name]
                self._refuse(key, f"`{excerpt(name, 60)}` is also set on line {first}. Keep one")
            self.lines[*place, name] = key.start_mark.line + 1
            own[name] = self._value(item, (*place, name), depth + 1)
        return merged | own

    def _key(self, key: yaml.Node, item: yaml.Node, mapping: Any) -> str:
        if not isinstance(key, yaml.ScalarNode):
            self._refuse(key, f"YAML reads this as a mapping. {_QUOTE}")
        self._count(key, 0, len(key.value))
        self._no_secret(key, r"(x-)?api[-_ ]?key\s*($|[:=])")
        if mapping.flow_style and item.value == "" and not getattr(item, "style", None):
            if key.value[:1].isdigit():
                self._refuse(key, "a comma between braces ends a value. Write numbers like 200000 or 0.7")
            self._refuse(key, f"a key between braces has no value. Write `key: value`. {_QUOTE}")
        return str(key.value)

    def _no_secret(self, node: yaml.Node, pattern: str) -> None:
        if re.match(pattern, node.value, re.IGNORECASE):
            self._refuse(node, f"this file is stored and shared, so it may hold no API key. {_NO_KEY}")

    def _scalar(self, node: yaml.ScalarNode, place: Place) -> Any:
        text: str = node.value
        self._no_secret(node, r"api[-_]?key\s*[:=]")
        if " " in text and _CUT.match(self.text, node.end_mark.index):
            self._refuse(node, "the # starts a comment and cuts this text short. Put the text in quotes")
        # These go to the provider as they are, so no setting's type can settle what was meant.
        untyped = "params" in place[:-1]
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if untyped and text.lower() in ("yes", "no", "on", "off"):
            self._refuse(node, f"`{text}` is ambiguous. Write true or false, or put the word in quotes")
        if untyped and re.fullmatch(r"[0-9]+,[0-9]{1,2}|0,[0-9]+", text):
            self._refuse(node, f"`{text}` is not a number. Use a decimal point, or put it in quotes")
        if (value := number(text)) is None:
            return text
        return value if untyped or str(value) == text else spelled(value, text)
