"""What the model is asked, and the patch in its reply."""

import re
from collections.abc import Sequence

from twoclocks.errors import BadInput
from twoclocks.patch.gate import allowlist, is_allowed
from twoclocks.patch.git import Pinned
from twoclocks.sandbox.fences import fenced
from twoclocks.scrub import scrub_text
from twoclocks.text import excerpt

MAX_FILES_BYTES = 1 << 20
_LISTED_PATHS = 100
_HEADER = re.compile(r"^(?=--- .*\n\+\+\+ .*\n@@)", re.M)
_INSTRUCTIONS = """\
Change only paths in: {allow}. Reply with one unified diff in a code block. A diff has this form:

```diff
--- a/{path}
+++ b/{path}
@@ -1,2 +1,2 @@
 a line that stays
-a line to remove
+a line to add
```"""


def named_files(pinned: Pinned, task: str, files: Sequence[str], allow: Sequence[str]) -> list[str]:
    """The `files`, and those that the task names: by path, or by a name that one allowed file alone has."""
    regular = dict.fromkeys(path for path, mode in pinned.modes.items() if mode.startswith("100"))
    named = []
    for file in files:
        if not (found := [path for path in regular if is_allowed(path, [file])]):
            raise BadInput(
                f"--file {excerpt(file)} is not a file of commit {pinned.commit[:12]}. Commit it first."
            )
        named += found
    allowed = allowlist(allow)
    for word in re.findall(r"[\w./+-]*[\w][./][\w./+-]*\w", task):
        word = word.removeprefix("./")
        ending = [path for path in regular if path.endswith(f"/{word}") and is_allowed(path, allowed)]
        named += [word] if word in regular else ending if len(ending) == 1 else []
    return list(dict.fromkeys(named))


def build_prompt(
    pinned: Pinned, task: str, files: Sequence[str], allow: Sequence[str], key: str | None
) -> str:
    parts, size = [], 0
    for path in files:
        data = pinned.read(path)
        if (size := size + len(data)) > MAX_FILES_BYTES:
            raise BadInput(
                f"With {excerpt(path)}, the named files are over {MAX_FILES_BYTES:,} bytes. Name fewer."
            )
        text = "(not text)" if b"\0" in data else data.decode(errors="replace").removesuffix("\n")
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        parts.append(f"{path}:\n{fence}\n{text}\n{fence}")
    if not files:
        allowed = allowlist(allow)
        parts.append(
            "\n".join(["Files:", *[p for p in pinned.modes if is_allowed(p, allowed)][:_LISTED_PATHS]])
        )
    # Small models repeat whatever they read last, so that is the task and not the example.
    parts = [_INSTRUCTIONS.format(allow=", ".join(allow), path=next(iter(files), "PATH")), *parts]
    parts.append(f"Write the diff for this task: {task}")
    return scrub_text("\n\n".join(parts), [key] if key else [])


def patch_in(reply: str) -> str:
    """The diffs in a reply's code blocks, or else the reply itself if it is one. Empty if there is none."""
    blocks = dict.fromkeys(text for _, text in fenced(reply) if _is_diff(text))
    if not blocks and _is_diff(reply):
        return _tidied(reply, prose=True)
    return "".join(_tidied(text, prose=False) for text in blocks)


def _is_diff(text: str) -> bool:
    return bool(_HEADER.search(text) or re.search(r"^diff --git ", text, re.M))


def _tidied(diff: str, prose: bool) -> str:
    """Make a diff one whose lines git can count for itself.

    Git counts up to the next hunk or `diff` line, so one is put before each file's header, and before prose.
    Any other line with no sign is taken as context, so that a hunk is never applied in part.
    """
    diff = re.sub(r"(?m)^@@(?! -\d+(,\d+)? \+\d+(,\d+)? @@).*", "@@ -1 +1 @@", diff)
    kept: list[str] = []
    in_hunk = False
    for line in _HEADER.sub("\0", diff.rstrip("\n")).split("\n"):
        if in_hunk and line[:1] not in ("", "\r", " ", "+", "-", "\\") and not line.startswith("@@ "):
            in_hunk = not (line.startswith(("\0", "diff ")) or (prose and kept[-1] == ""))
            while not in_hunk and kept[-1] == "":
                kept.pop()
            kept += [] if in_hunk or line.startswith("diff ") else ["diff ends"]
            line = f" {line}" if in_hunk else line
        in_hunk = in_hunk or line.startswith("@@ ")
        kept.append(line.removeprefix("\0"))
    return "\n".join([*kept, ""])
