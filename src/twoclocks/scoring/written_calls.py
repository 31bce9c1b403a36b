"""Tool calls as they are written in an expected value or in an output."""

import ast
import re
import warnings
from collections.abc import Sequence
from typing import Any

from twoclocks.cases.literals import structure
from twoclocks.cases.values import as_text, plain
from twoclocks.scoring.json_values import find_json
from twoclocks.text import excerpt
from twoclocks.transcript import ToolCall

ANY_OF, OPTIONAL = "$any_of", "$optional"
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "input")
_NAME_KEYS = ("name", "tool", "tool_name", "function")
_NO_CALL = ("none", "null", "no call", "no_call")
_NAME = re.compile(r"[\w.-]+")
_JSON_WORDS = {"true": True, "false": False, "null": None}


def expected_calls(expected: Sequence[str]) -> list[ToolCall]:
    """All the calls in a case's expected values. One whose `arguments` are None may have any.

    A fault is a `ValueError`.
    """
    calls = [call for text in expected for call in _calls(text)]
    for call in calls:
        if not isinstance(call.arguments, dict | None):
            raise ValueError(f"the expected arguments of {excerpt(call.name, 60)} are not a JSON object")
        _check_choices(call.arguments)
    return calls


def calls_in_output(output: str) -> list[ToolCall] | None:
    """The calls that an output gives as JSON. None if it gives neither calls nor an empty list."""
    try:
        values = [value for value in find_json(output) if isinstance(value, dict | list)]
        calls = _calls(values[0], as_text_too=False) if values else None
    except ValueError:
        return None
    return calls and [ToolCall(call.name, {} if call.arguments is None else call.arguments) for call in calls]


def _calls(written: Any, *, as_text_too: bool = True) -> list[ToolCall]:
    value = plain(structure(written))
    if isinstance(value, dict) and ("tool_calls" in value or "role" in value):
        value = value.get("tool_calls") or []
    if isinstance(value, list):
        return [call for item in value for call in _calls(item, as_text_too=as_text_too)]
    if isinstance(value, dict) and (call := _from_object(value)):
        return [call]
    text = as_text(written).strip()
    if value is None and as_text_too:
        if text.lower() in _NO_CALL:
            return []
        if calls := [ToolCall(text)] if _NAME.fullmatch(text) else _from_code(text):
            return calls
    raise ValueError(
        f"{excerpt(text, 60)!r} cannot be read as a tool call. Write it as "
        '{"name": "get_weather", "arguments": {"city": "Oslo"}}, as get_weather(city="Oslo"), or as the name alone'
    )


def _from_object(value: dict[str, Any]) -> ToolCall | None:
    value = value["function"] if isinstance(value.get("function"), dict) else value
    name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    arguments = next((value[key] for key in _ARGUMENT_KEYS if value.get(key) is not None), None)
    # Arguments under a name that is not known here must not pass for a call that may have any.
    unknown = value.keys() - {*_NAME_KEYS, *_ARGUMENT_KEYS, "id", "call_id", "type"}
    if not name or (arguments is None and any(value[key] is not None for key in unknown)):
        return None
    spelled = structure(arguments)
    return ToolCall(name, arguments if spelled is None else plain(spelled))


def _from_code(text: str) -> list[ToolCall] | None:
    """Calls in Python's notation, with named arguments. The text is parsed, and never run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _JsonWords().visit(ast.parse(text, mode="eval")).body
        calls = []
        for node in tree.elts if isinstance(tree, ast.List | ast.Tuple) else [tree]:
            call = node if isinstance(node, ast.Call) else None
            name, keywords = ast.unparse(call.func if call else node), call.keywords if call else []
            if not _NAME.fullmatch(name) or (call and call.args) or not all(one.arg for one in keywords):
                return None
            arguments = {one.arg: ast.literal_eval(one.value) for one in keywords}
            calls.append(ToolCall(name, plain(arguments) if call else None))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return calls


class _JsonWords(ast.NodeTransformer):
    """Reads `true`, `false` and `null` as JSON does."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _check_choices(value: Any) -> None:
    if isinstance(value, dict) and not isinstance(value.get(ANY_OF), list | None):
        raise ValueError(f"{ANY_OF} takes a list of values")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_choices(item)
