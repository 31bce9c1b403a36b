"""The code blocks of a reply in Markdown."""

import re

_OPENS = re.compile(r"( {0,8})(`{3,}+|~{3,}+) *+([\w+#.-]*+)[^`]*+")


def fenced(reply: str) -> list[tuple[str, str]]:
    """Each block's language and text. A block that is never closed runs to the end."""
    blocks, lines = [], iter(reply.split("\n"))
    for line in lines:
        if opened := _OPENS.fullmatch(line):
            indent, fence, language = opened.groups()
            # A fence that is indented further is part of the code, as in a docstring or a diff's context.
            closes, body = re.compile(rf" {{0,{len(indent)}}}{fence}+\s*"), []
            while (inner := next(lines, None)) is not None and not closes.fullmatch(inner):
                body.append(f"{inner.removeprefix(indent)}\n")
            blocks.append((language.lower(), "".join(body)))
    return blocks
