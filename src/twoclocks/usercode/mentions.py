"""The strings in the user's code that may name a file, a folder, a module or an environment variable."""

import ast
import functools
import glob
import os
import re
import warnings
from dataclasses import dataclass, field
from typing import Self

from twoclocks.masking import is_secret_variable, mask

MAX_WORD_CHARS = 300

_FIELD = re.compile(r"\{[^{}]*\}|%[sd]")
# What follows a folder's variable, as in f"{HERE}/a.txt" or HERE + "/a.txt".
_AFTER_A_FOLDER = re.compile(r"(?:\{\w*\}|%s)?/([^/].*)")
_LISTS_A_FOLDER = {"iterdir", "listdir", "scandir", "walk", "glob", "iglob", "rglob"}
# These say where the code runs, not what it does, and differ between a laptop and a worker.
_OF_THE_MACHINE = re.compile(
    r"_|HOME|PATH|PWD|USER|LOGNAME|HOSTNAME|SHELL|TERM|TMPDIR|CI|VIRTUAL_ENV|\w+_PROXY"
    r"|(?:TWOCLOCKS|PREFECT|PYTEST|GITHUB|XDG)_\w+|PYTHON\w+",
    re.I,
)


@dataclass
class Mentions:
    """What some code spells out.

    `words` are its short strings. `keys` are those that only index a mapping, so they name no folder.
    `templates` are strings with gaps, as globs: `f"prompts/{name}.txt"` is `prompts/*.txt`.
    `names` are its identifiers. `open_ended` is true if it lists a folder or joins a variable to a path.
    `assigned` pairs a variable with the word that ends its path. `loose` holds the words and variables that
    are used in some other way than as the start of a path whose end is spelt out.
    """

    words: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    templates: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    open_ended: bool = False
    assigned: set[tuple[str, str]] = field(default_factory=set)
    loose: set[str] = field(default_factory=set)

    def __ior__(self, other: "Mentions") -> Self:
        self.words |= other.words
        self.keys |= other.keys
        self.templates |= other.templates
        self.names |= other.names
        self.open_ended |= other.open_ended
        self.assigned |= other.assigned
        self.loose |= other.loose
        return self

    def may_read_any_file_in(self, folder: str) -> bool:
        holders = {folder} | {name for name, word in self.assigned if word == folder}
        return self.open_ended and not self.loose.isdisjoint(holders)

    def add(self, text: str, *, as_key: bool = False, loose: bool = True) -> None:
        if not (0 < len(text) <= MAX_WORD_CHARS and text.isprintable()):
            return
        if rest := _AFTER_A_FOLDER.fullmatch(text):
            self.add(rest[1], as_key=as_key, loose=loose)
            if not text.startswith("/"):
                return
        (self.keys if as_key else self.words).add(text)
        if loose and not as_key:
            self.loose.add(text)
        if _FIELD.search(text):
            self.templates.add("*".join(map(glob.escape, _FIELD.split(text))))

    def variables(self) -> dict[str, str]:
        """The environment variables that the code reads by name, with their values. Secrets are left out."""
        spelt = self.words | self.keys
        wanted = set()
        if self.names & {"environ", "getenv", "decouple", "environs"}:
            wanted |= spelt
        if "BaseSettings" in self.names:
            prefixes = ["", *(word for word in spelt if word.endswith("_"))]
            wanted |= spelt | {f"{prefix}{name}".upper() for prefix in prefixes for name in self.names}
        return {
            name: mask(value)
            for name, value in os.environ.items()
            if name in wanted and not is_secret_variable(name) and not _OF_THE_MACHINE.fullmatch(name)
        }


@functools.lru_cache(maxsize=256)
def nodes_of(source: bytes | str) -> list[ast.AST] | None:
    """The nodes that can run once the source is imported, or None if it is not valid Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in found:
        match node:
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
                found += node.orelse
            case ast.Expr(ast.Constant()):
                pass
            case _:
                found += ast.iter_child_nodes(node)
    return found


def mentions_in(nodes: list[ast.AST]) -> Mentions:
    """`nodes` has each parent before its children."""
    found = Mentions()
    keys: set[ast.AST | None] = set()
    accounted_for: set[ast.AST] = set()
    for node in nodes:
        if len(parts := _path_parts(node)) > 1:
            if _with_gaps(parts[-1]).endswith("{}"):
                found.open_ended = True
            else:
                accounted_for.update(parts[:-1])
        match node:
            case ast.Constant(str(text)):
                found.add(text, as_key=node in keys, loose=node not in accounted_for)
            case ast.Assign([ast.Name(name)], value) if isinstance(
                last := _path_parts(value)[-1], ast.Constant
            ):
                found.assigned.add((name, str(last.value)))
                accounted_for.add(last)
            case ast.Subscript(slice=key) | ast.Call(ast.Attribute(attr="get"), [key, *_]):
                keys.add(key)
            case ast.Dict():
                keys.update(node.keys)
            case ast.Compare():
                keys.update([node.left, *node.comparators])
            case ast.JoinedStr() | ast.BinOp(op=ast.Add()):
                found.add(_with_gaps(node), as_key=True)
            case ast.Name(name, context) | ast.Attribute(attr=name, ctx=context):
                found.names.add(name)
                if isinstance(context, ast.Load) and node not in accounted_for:
                    found.loose.add(name)
            case ast.alias(name) | ast.ImportFrom(str(name)):
                found.names.add(name)
    found.open_ended |= bool(found.names & _LISTS_A_FOLDER)
    return found


def _path_parts(node: ast.AST) -> list[ast.AST]:
    """The parts that an expression joins into a path. Any other expression is its own only part."""
    match node:
        case ast.BinOp(left, ast.Div(), right):
            return [*_path_parts(left), right]
        case ast.Call(ast.Attribute(start, "joinpath"), parts):
            return [*_path_parts(start), *parts]
        case ast.Call(ast.Name("Path") | ast.Attribute(attr="Path"), [_, *_] as parts):
            return list(parts)
        case ast.Call(ast.Name("join") | ast.Attribute(attr="join"), [_, _, *_] as parts):
            return list(parts)
    return [node]


def _with_gaps(node: ast.AST) -> str:
    """The string that an expression builds, with `{}` for each part that is not spelt out."""
    parts: list[str] = []
    waiting = [node]
    while waiting and len(parts) < MAX_WORD_CHARS:
        match waiting.pop():
            case ast.Constant(str(text)):
                parts.append(text)
            case ast.JoinedStr(values):
                waiting += reversed(values)
            case ast.BinOp(left, ast.Add(), right):
                waiting += [right, left]
            case _:
                parts.append("{}")
    return "".join(parts)
