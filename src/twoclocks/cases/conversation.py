"""A cell that holds chat messages, as the messages to send."""

import re
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.literals import structure
from twoclocks.cases.template import Template
from twoclocks.errors import BadInput
from twoclocks.text import excerpt

Message = dict[str, str]

_ROLES = {role: role for role in ("system", "developer", "user", "assistant")}
_ROLES |= {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
_CONTENT_KEYS = ("content", "value", "parts")
_STARTS_AS_MESSAGES = re.compile(r"""\s*+\[\s*+\{\s*+\W?role\W?\s*+:""")


def chat_messages(templates: tuple[tuple[str, Template], ...], case: Case) -> list[Message]:
    """The filled-in templates. A user's message that is one cell of messages gives way to those."""
    messages: list[Message] = []
    for role, template in templates:
        cell = template.sole_cell(case) if role == "user" else None
        if (turns := _turns(cell)) is None:
            _check_text(cell, template, case)
            messages.append({"role": role, "content": template.render(case)})
            continue
        own = [_message(turn, f"{case.where}, message {n}") for n, turn in enumerate(turns, 1)]
        if template is templates[-1][1] and own[-1]["role"] != "user":
            raise BadInput(
                f"{case.where}: the last message is not the user's, so the model might be shown the answer. "
                'If it is the answer, write `prompt: "{{ input[:-1] }}"`, and under `cases`, '
                '`derive: "input[-1].content"`.'
            )
        # Many models take only one system message.
        if messages and messages[-1]["role"] == own[0]["role"] == "system":
            messages[-1]["content"] += f"\n\n{own.pop(0)['content']}"
        messages += own
    return messages


def _check_text(cell: Any, template: Template, case: Case) -> None:
    """Refuse to send messages as one text, unless the template asks for that."""
    if isinstance(cell, str) and _STARTS_AS_MESSAGES.match(cell) and structure(cell) is None:
        raise BadInput(
            f"{case.where}: this list of messages is not valid JSON. Correct its quotes and brackets, "
            "or add `| string` in the prompt to send it as text."
        )
    if template.prints_input and _turns(given := case.fields.get("input")) is not None:
        as_text = "string" if isinstance(given, str) else "tojson"
        raise BadInput(
            f"{case.where}: the input is a list of messages, which the {template.what} would paste into its "
            "text. To send them as messages, make the prompt {{ input }} alone and put instructions in "
            f"`system`. To paste them, write {{{{ input | {as_text} }}}}."
        )


def _turns(cell: Any) -> list[Any] | None:
    """The items of a list of messages, one message, or `{"messages": [...]}`. None for other data."""
    value = structure(cell)
    if isinstance(value, dict):
        value = value["messages"] if value.keys() == {"messages"} else [value]
    if isinstance(value, list) and any(
        isinstance(turn, dict) and _role(turn) in _ROLES and turn.keys() & _CONTENT_KEYS for turn in value
    ):
        return value
    return None


def _role(turn: dict[str, Any]) -> str:
    return str(turn.get("role") or turn.get("from") or "").strip().lower()


def _message(turn: Any, where: str) -> Message:
    if not isinstance(turn, dict):
        raise BadInput(f'{where}: write each message as {{"role": "user", "content": "..."}}.')
    if _role(turn) in ("tool", "function") or turn.get("tool_calls") or turn.get("function_call"):
        raise BadInput(f"{where}: a case cannot hold tool calls or their results. Use a function variant.")
    if _role(turn) not in _ROLES:
        raise BadInput(
            f"{where}: the role {excerpt(_role(turn), 40)!r} is unknown. Use system, developer, user or assistant."
        )
    content = next((turn[key] for key in _CONTENT_KEYS if turn.get(key) is not None), None)
    parts = content if isinstance(content, list) else [content]
    texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise BadInput(
            f"{where}: its content is missing, or is not all text. A case's messages hold only text."
        )
    name = {"name": turn["name"]} if isinstance(turn.get("name"), str) else {}
    return {"role": _ROLES[_role(turn)], "content": "\n".join(texts), **name}
