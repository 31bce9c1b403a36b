"""A stored conversation as chat messages in OpenAI's form, whichever way it was stored."""

from collections.abc import Iterator, Sequence
from typing import Any

from twoclocks.cases.literals import is_bracketed, structure
from twoclocks.cases.values import as_text, plain
from twoclocks.errors import BadInput
from twoclocks.text import excerpt

Message = dict[str, Any]

SPEAKERS = {role: role for role in ("system", "developer", "user", "assistant")}
SPEAKERS |= {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
CONTENT_KEYS = ("content", "value", "parts")
_ROLES = SPEAKERS | {"bot": "assistant", "function_call": "call", "tool_call": "call"}
_ROLES |= dict.fromkeys(("tool", "function", "observation", "function_call_output", "tool_response"), "tool")
_HIDDEN_REASONING = ("thinking", "redacted_thinking", "reasoning")
_EXAMPLE = '[{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]'


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def read_history(cell: Any, where: str) -> list[Message]:
    """The messages in a cell of the `history` column. An empty cell has none."""
    if is_blank(cell):
        return []
    items = structure(cell)
    if isinstance(items, dict):
        items = next((items[key] for key in ("messages", "conversations") if key in items), [items])
    if not isinstance(items, list):
        raise BadInput(
            f"{where}: the history {excerpt(as_text(cell), 40)!r} is not a list of messages. Write it as JSON: "
            f"{_EXAMPLE}."
        )
    return read_messages(items, where)


def read_turns(cell: Any, where: str) -> list[str]:
    """The user's messages in a cell of the `turns` column: a list, or one text."""
    if is_blank(cell):
        return []
    if not isinstance(items := structure(cell), list):
        if isinstance(cell, str) and (is_bracketed(cell) or cell.lstrip().startswith(('["', "['"))):
            raise BadInput(f'{where}: the turns cannot be read as a list. Write them as ["first", "second"].')
        items = [cell]
    as_messages = [item if isinstance(item, dict) else {"role": "user", "content": item} for item in items]
    turns = read_messages(as_messages, where)
    if not all(turn["role"] == "user" and turn["content"].strip() for turn in turns):
        raise BadInput(
            f"{where}: each of the turns is a text that the user says. Replies that are written "
            "beforehand go in `history`."
        )
    return [turn["content"] for turn in turns]


def read_messages(items: list[Any], where: str) -> list[Message]:
    """Each tool call gets an id if it has none, and each result is tied to its call."""
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        try:
            for message in _messages(item):
                # Responses and ShareGPT list each call apart from the words and the calls that it came with.
                if "tool_calls" in message and not message["content"] and _ends_with(messages, "assistant"):
                    messages[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
                else:
                    messages.append(message)
        except ValueError as error:
            raise BadInput(f"{where}, message {number}: {error}.") from None
    _tie_results(messages, where)
    return messages


def history_text(messages: Sequence[Message]) -> str:
    """A line for each message and tool call. Later lines are indented, so that no text can pass for a turn."""
    lines = []
    for message in messages:
        lines += [f"{message['role']}: {message['content']}"] if message["content"] else []
        for call in message.get("tool_calls", ()):
            lines.append(
                f"assistant [tool call]: {call['function']['name']}({call['function']['arguments']})"
            )
    return "\n".join(line.replace("\n", "\n  ") for line in lines)


def role_of(item: dict[str, Any]) -> str:
    return str(item.get("role") or item.get("from") or "").strip().lower()


def _ends_with(messages: list[Message], role: str) -> bool:
    return bool(messages) and messages[-1]["role"] == role


def _messages(item: Any) -> Iterator[Message]:
    """What one item of the list stands for. A fault is a `ValueError`."""
    if isinstance(item, dict) and item.keys() in ({"user", "assistant"}, {"human", "assistant"}):
        item = [item.get("user", item.get("human")), item["assistant"]]
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str):
        # LangChain's pair is a role and its text. That of Gradio and LLaMA-Factory is a question and its answer.
        pair = [item] if item[0] in SPEAKERS else zip(("user", "assistant"), item, strict=True)
        for role, content in pair:
            yield from _messages({"role": role, "content": content}) if content is not None else ()
        return
    if not isinstance(item, dict):
        raise ValueError('write each message as {"role": "user", "content": "..."}')
    if isinstance(item.get("data"), dict) and not role_of(item):  # As LangChain stores a message.
        item = item["data"] | {"type": item.get("type")}
    if (written := role_of(item) or str(item.get("type") or "").lower()) in _HIDDEN_REASONING:
        return
    if (role := _ROLES.get(written)) is None:
        raise ValueError(
            f"the role {excerpt(written, 40)!r} is unknown. Use system, developer, user, assistant or tool"
        )
    content = next((item[key] for key in (*CONTENT_KEYS, "output") if item.get(key) is not None), None)
    if role == "tool":
        yield _result(content, item.get("tool_call_id") or item.get("call_id"))
    elif role == "call":
        calls = item if content is None else structure(content)
        listed = calls if isinstance(calls, list) else [calls]
        yield {"role": "assistant", "content": None, "tool_calls": list(map(_call, listed))}
    else:
        yield from _spoken(item, role, content)


def _spoken(item: dict[str, Any], role: str, content: Any) -> Iterator[Message]:
    """A message of the system, the user or the assistant. Anthropic's hold tool results too."""
    listed = item.get("tool_calls") or item.get("function_call") or []
    listed = structure(listed) or listed
    calls, texts, results = list(map(_call, listed if isinstance(listed, list) else [listed])), [], []
    for part in content if isinstance(content, list) else [] if content is None else [content]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "tool_use":
            calls += [] if listed else [_call(part)]  # LangChain keeps a call in both places.
        elif kind == "tool_result":
            results.append(_result(part.get("content"), part.get("tool_use_id")))
        elif kind not in _HIDDEN_REASONING:
            texts.append(_text(part))
    yield from results
    name = {"name": item["name"]} if isinstance(item.get("name"), str) else {}
    if calls:
        yield {"role": "assistant", "content": "\n".join(texts) or None, "tool_calls": calls}
    elif texts:
        yield {"role": role, "content": "\n".join(texts), **name}
    elif not results:
        raise ValueError("its content is missing. Fill it in")


def _text(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise ValueError("its content is not all text. Put an image in a column that `images` names")
    return str(text)


def _call(given: Any) -> Message:
    function = (given.get("function") or given) if isinstance(given, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise ValueError('write a tool call as {"name": "...", "arguments": {...}}')
    arguments: Any = next((function[key] for key in ("arguments", "args", "input") if function.get(key)), {})
    if not isinstance(structure(arguments), dict):
        raise ValueError(f"the arguments of {excerpt(function['name'], 60)} are not a JSON object")
    return {
        "id": as_text(given.get("call_id") or given.get("id")),
        "type": "function",
        "function": {"name": function["name"], "arguments": as_text(plain(structure(arguments)))},
    }


def _result(content: Any, call_id: Any) -> Message:
    in_parts = isinstance(content, list) and all(
        isinstance(p, dict) and p.get("type") == "text" for p in content
    )
    text = "\n".join(map(_text, content)) if content and in_parts else as_text(content)
    return {"role": "tool", "content": text, "tool_call_id": as_text(call_id)}


def _tie_results(messages: list[Message], where: str) -> None:
    """Providers refuse a call with no result, and a result with no call."""
    waiting: list[str] = []
    calls = 0
    for message in messages:
        if message["role"] == "tool":
            if (call_id := message["tool_call_id"] or next(iter(waiting), "")) not in waiting:
                raise BadInput(f"{where}: a tool's result follows no call of its own. Add that call.")
            message["tool_call_id"] = call_id
            waiting.remove(call_id)
        elif waiting:
            break
        for call in message.get("tool_calls", ()):
            calls += 1
            call["id"] = call["id"] or f"call{calls:05}"  # Mistral takes only nine letters and digits.
            waiting.append(call["id"])
    if waiting:
        raise BadInput(
            f"{where}: a tool call has no result after it. Add the result or, if the call is the answer, "
            "move it to the expected value."
        )
