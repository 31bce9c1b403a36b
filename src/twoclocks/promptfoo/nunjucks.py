"""The common part of Nunjucks, with JavaScript's values: what promptfoo would make of a template.

Jinja parses it, since the syntax is the same. The meaning is not: here an unknown name gives nothing, a list prints
as `a,b`, and an empty list is true. Whatever is not written out here is refused.
"""

import json
import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from twoclocks.cases.values import MAX_CASE_CHARS
from twoclocks.promptfoo.findings import NotConvertible
from twoclocks.scoring.templates import TEMPLATE_SYNTAX

_MAX_STEPS = 200_000
_UNCLOSED_TAG = re.compile(r"\{(?:%[^%\n]*+|\{[^}\n]*+|#[^#\n]*+)$", re.MULTILINE)
_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "lt", "lteq": "le", "gt": "gt", "gteq": "ge"}


def js_text(value: Any) -> str:
    """As JavaScript prints a value, but nothing for null."""
    match value:
        case None:
            return ""
        case list():
            return ",".join(map(js_text, value))
        case dict():
            return "[object Object]"
        case str():
            return value
    return js_json(value)


def js_json(value: Any, indent: int | None = None) -> str:
    whole = json.loads(json.dumps(value), parse_float=lambda n: int(f) if (f := float(n)).is_integer() else f)
    return json.dumps(whole, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))


def _true(value: Any) -> bool:
    return isinstance(value, list | dict) or bool(value)


_FILTERS: dict[str, Callable[..., Any]] = {
    "upper": lambda text: (text or "").upper(),
    "lower": lambda text: (text or "").lower(),
    "trim": lambda text: text.strip(),
    "safe": lambda value: value,
    "length": lambda value: len(value or ""),
    "join": lambda items, between="": between.join(map(js_text, list.copy(items))),
    "dump": lambda value, indent=None: (
        value if value is None else js_json(value, min(indent or 0, 10) or None)
    ),
    "load": json.loads,
    "default": lambda value, other, if_false=False: (
        other if value is None or (if_false and not _true(value)) else value
    ),
}


def rendered(text: str, variables: dict[str, Any]) -> str:
    if not TEMPLATE_SYNTAX.search(text):
        return text
    return _Renderer(dict(variables)).text(_parsed(text).body)


def is_literal(text: str) -> bool:
    """Whether promptfoo sends a prompt or a variable unfilled, as it does if a line leaves a tag open."""
    return bool(_UNCLOSED_TAG.search(text)) and "endraw" not in text


def names_in(text: str) -> set[str]:
    """The variables that a template reads and does not set itself."""
    found = list(_parsed(text).find_all(nodes.Name)) if TEMPLATE_SYNTAX.search(text) else []
    return {node.name for node in found} - {node.name for node in found if node.ctx != "load"} - {"loop"}


@lru_cache(maxsize=256)
def _parsed(text: str) -> nodes.Template:
    try:
        return Environment(keep_trailing_newline=True).parse(text)
    except (TemplateSyntaxError, RecursionError) as error:
        raise NotConvertible(f"a template cannot be read: {error}") from None


class _Renderer:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self.steps = self.chars = 0

    def text(self, body: list[nodes.Node]) -> str:
        try:
            return "".join(self._pieces(body))
        except (TypeError, AttributeError, ValueError, RecursionError):
            raise NotConvertible(
                "a template uses a value as what it is not, such as text as a list"
            ) from None

    def _pieces(self, body: list[nodes.Node]) -> Iterator[str]:
        self._count(0)
        for node in body:
            match node:
                case nodes.Output():
                    for part in node.nodes:
                        self._count(len(piece := js_text(self._value(part))))
                        yield piece
                case nodes.If():
                    taken = (one.body for one in [node, *node.elif_] if _true(self._value(one.test)))
                    yield from self._pieces(next(taken, node.else_))
                case nodes.For(target=nodes.Name(name=name), test=None):
                    items, outer = list.copy(self._value(node.iter) or []), self.variables
                    for at, item in enumerate(items):
                        loop = {"index": at + 1, "index0": at, "first": not at, "last": at == len(items) - 1}
                        self.variables = outer | {name: item, "loop": loop | {"length": len(items)}}
                        yield from self._pieces(node.body)
                    self.variables = outer
                    yield from self._pieces([] if items else node.else_)
                case _:
                    raise _unknown(node)

    def _count(self, chars: int) -> None:
        self.steps, self.chars = self.steps + 1, self.chars + chars
        if self.steps > _MAX_STEPS or self.chars > MAX_CASE_CHARS:
            raise NotConvertible("a template gives too much text")

    def _value(self, node: nodes.Node) -> Any:
        match node:
            case nodes.TemplateData():
                return node.data
            case nodes.Const():
                return node.value
            case nodes.Name(name="env" | "_conversation") if node.name not in self.variables:
                raise NotConvertible(f"a template reads `{node.name}`, which is known only as promptfoo runs")
            case nodes.Name():
                return self.variables.get(node.name)
            case nodes.Getattr():
                return _member(self._value(node.node), node.attr)
            case nodes.Getitem():
                return _member(self._value(node.node), self._value(node.arg))
            case nodes.Not():
                return not _true(self._value(node.node))
            case nodes.And() | nodes.Or():
                left = self._value(node.left)
                return self._value(node.right) if _true(left) == isinstance(node, nodes.And) else left
            case nodes.CondExpr():
                chosen = node.expr1 if _true(self._value(node.test)) else node.expr2
                return self._value(chosen) if chosen else None
            case nodes.Compare(ops=[other]) if other.op in _COMPARISONS:
                left, right = self._value(node.expr), self._value(other.expr)
                if type(left) is type(right) or None in (left, right):  # JavaScript converts other types.
                    return getattr(operator, _COMPARISONS[other.op])(left, right)
            case nodes.Filter(name="dump" | "default", node=nodes.Name(name=name)) if (
                self.variables.get(name, "") is None
            ):
                return "null" if node.name == "dump" else None  # Unlike a variable that is missing.
            case nodes.Filter(node=nodes.Node() as given, kwargs=[]) if node.name in _FILTERS:
                return _FILTERS[node.name](*map(self._value, [given, *node.args]))
        raise _unknown(node)


def _member(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        return holder.get(js_text(key))
    if not isinstance(holder, list | str):
        return None
    if key == "length":
        return len(holder)
    return holder[key] if isinstance(key, int) and 0 <= key < len(holder) else None


def _unknown(node: nodes.Node) -> NotConvertible:
    what = (
        f"the filter `{node.name}`" if isinstance(node, nodes.Filter) else f"Nunjucks' {type(node).__name__}"
    )
    return NotConvertible(f"a template uses {what}")
