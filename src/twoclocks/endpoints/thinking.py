"""A model's thinking, told apart from its answer when both arrive as one text."""

import re

_TAG = re.compile(r"<(/?)(think|thinking|thought)>|\[(/?)(THINK)\]|```")


def split_thinking(content: str) -> tuple[str, str]:
    """The answer and the thinking. A tag in quotes or in a code fence is part of the answer."""
    answer: list[str] = []
    thoughts: list[str] = []
    start, opened, fenced, unclosed_counts = 0, "", False, False
    for tag in _TAG.finditer(content):
        name, closes = tag[2] or tag[4], bool(tag[1] or tag[3])
        before, after = content[max(tag.start() - 1, start) : tag.start()], content[tag.end() : tag.end() + 1]
        if opened:
            if closes and name == opened:
                thoughts.append(content[start : tag.start()].partition(">" if tag[2] else "]")[2])
                start, opened = tag.end(), ""
        elif not name:
            fenced = not fenced
        elif closes:
            # Some chat templates put the opening tag in the prompt, so only the closing one comes back.
            quoted = before == after and before in ("`", "'", '"')
            if not thoughts and not quoted and not fenced and not _mentions_opening(content, tag):
                thoughts.append(content[: tag.start()])
                start = tag.end()
            elif not thoughts and not quoted and not fenced:
                break
        elif not fenced and before not in ("`", "'", '"'):
            answer.append(content[start : tag.start()])
            unclosed_counts = not answer[-1].rpartition("\n")[2].strip()
            start, opened = tag.start(), name
    if opened and unclosed_counts:
        thoughts.append(content[start + len(opened) + 2 :])
    else:
        answer.append(content[start:])
    if not thoughts:
        return content, ""
    return "".join(answer).strip(), "\n".join(thoughts).strip()


def _mentions_opening(content: str, closing: re.Match[str]) -> bool:
    return closing[0].replace("/", "") in content[: closing.start()]
