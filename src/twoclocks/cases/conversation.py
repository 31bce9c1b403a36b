"""The messages that a case and a prompt make together."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.history import CONTENT_KEYS, SPEAKERS, Message, is_blank, read_messages, role_of
from twoclocks.cases.literals import structure
from twoclocks.cases.template import Template
from twoclocks.errors import BadInput

Templates = tuple[tuple[str, Template], ...]
"""A prompt: the role and the template of each message."""

_STARTS_AS_MESSAGES = re.compile(r"""\s*+\[\s*+\{\s*+\W?role\W?\s*+:""")


def conversation(templates: Templates, case: Case) -> tuple[list[Message], list[str]]:
    """The messages of the first call, and the case's turns that are still to come after it.

    The history goes before the prompt's last message from the user. A case with no input takes it from its
    first turn, or else from the end of its history.
    """
    if not (case.history or case.turns):
        return _filled(templates, case), []
    history, turns, given = list(case.history), list(case.turns), case.fields.get("input")
    last = max((index for index, (role, _) in enumerate(templates) if role == "user"), default=len(templates))
    before, after = templates[:last], templates[last:]
    if any("input" in template.variables for _, template in after):
        unanswered = history[-1]["content"] if history and history[-1]["role"] == "user" else None
        if unanswered is not None and (is_blank(given) or given == unanswered):
            given = history.pop()["content"]
        elif turns and (is_blank(given) or given == turns[0]):
            given = turns.pop(0)
        elif is_blank(given) and history[-1]["role"] == "tool":
            after = ()
        elif is_blank(given):
            raise BadInput(
                f"{case.where}: the history does not end with the user's message, and the case has no input, so "
                "the model might be shown the answer. Name the input's column with `input`, or move the last "
                "reply to the expected value."
            )
        case = replace(case, fields=case.fields | {"input": given})
    opening = _joined(_filled(before, case, ends=False), history)
    return _joined(opening, _filled(after, case)), turns


def with_images(messages: list[Message], urls: Sequence[str]) -> list[Message]:
    """The messages, with the images before the text of the user's last."""
    if not urls:
        return messages
    last = max(
        (index for index, one in enumerate(messages) if one["role"] == "user"), default=len(messages) - 1
    )
    parts: list[Any] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    parts += [{"type": "text", "text": text}] if (text := messages[last]["content"]) else []
    return [*messages[:last], messages[last] | {"content": parts}, *messages[last + 1 :]]


def _filled(templates: Templates, case: Case, *, ends: bool = True) -> list[Message]:
    """The filled-in templates. A user's message that is one cell of messages gives way to those."""
    messages: list[Message] = []
    for role, template in templates:
        cell = template.sole_cell(case) if role == "user" else None
        if (turns := _turns(cell)) is None:
            _check_text(cell, template, case)
            messages.append({"role": role, "content": template.render(case)})
            continue
        own = read_messages(turns, case.where)
        if ends and template is templates[-1][1] and own[-1]["role"] not in ("user", "tool"):
            raise BadInput(
                f"{case.where}: the last message is not the user's, so the model might be shown the answer. "
                'If it is the answer, write `prompt: "{{ input[:-1] }}"`, and under `cases`, '
                '`derive: "input[-1].content"`.'
            )
        messages = _joined(messages, own)
    return messages


def _joined(first: list[Message], then: list[Message]) -> list[Message]:
    """Many models take only one system message, so two that meet become one."""
    if first and then and first[-1]["role"] == then[0]["role"] == "system":
        both = first[-1] | {"content": f"{first[-1]['content']}\n\n{then[0]['content']}"}
        return [*first[:-1], both, *then[1:]]
    return first + then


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
        isinstance(turn, dict) and role_of(turn) in SPEAKERS and turn.keys() & CONTENT_KEYS for turn in value
    ):
        return value
    return None
