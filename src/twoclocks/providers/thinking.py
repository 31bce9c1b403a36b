"""A model's thinking, told apart from its answer when both arrive as one text."""

import re

_TAG = re.compile(r"<(/?)(think|thinking|thought)>|\[(/?)(THINK)\]|```")
_QUOTES = ("`", "'", '"')


def split_thinking(content: str) -> tuple[str, str]:
    """The answer and the thinking. A tag in quotes or in a code fence is part of the answer."""
    answer: list[str] = []
    thoughts: list[str] = []
    opening: re.Match[str] | None = None
    start, fenced, first, last_fence = 0, False, True, content.rfind("```")
    for tag in _TAG.finditer(content):
        name, closes = tag[2] or tag[4], bool(tag[1] or tag[3])
        before, after = content[max(tag.start() - 1, start) : tag.start()], content[tag.end() : tag.end() + 1]
        if opening:
            if closes and name in opening.groups():
                answer.append(content[start : opening.start()])
                thoughts.append(content[opening.end() : tag.start()])
                start, opening = tag.end(), None
        elif not name:
            fenced = not fenced and tag.start() < last_fence
        elif not closes:
            opening, first = None if fenced or before in _QUOTES else tag, False
        elif first and not fenced and not (before in _QUOTES and before == after):
            # Some chat templates put the opening tag in the prompt, so only the closing one comes back.
            thoughts.append(content[: tag.start()])
            start, first = tag.end(), False
    # A tag that is never closed, in the middle of a line, is only being talked about.
    if opening and not content[start : opening.start()].rpartition("\n")[2].strip():
        answer.append(content[start : opening.start()])
        thoughts.append(content[opening.end() :])
    else:
        answer.append(content[start:])
    return ("".join(answer).strip(), "\n".join(thoughts).strip()) if thoughts else (content, "")
