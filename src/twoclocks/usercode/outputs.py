"""Whether a file that changed during a run was written by the program, where that cannot be observed.

A wrong yes would mix two versions of a prompt, and a wrong no only stops the run. So the signs are narrow.
"""

import os
import re
from collections.abc import Iterable

from twoclocks.usercode.mentions import is_code, text_of

_WORDS = r"(?:logs?|caches?|state|traces?|te?mp|out|outputs?|checkpoints?)"
_NAMED_AS_OUTPUT = re.compile(
    rf"(?:^|/)\.?{_WORDS}/|(?<![a-z]){_WORDS}(?:\.(?:jsonl?|csv|pkl|bin))?$|(?:^|/)(?:log|out)\.txt$|\.(?:db|sqlite3?)$"
)
_WRITERS = r"[wW]riteFile|appendFile|WriteStream|writeTextFile|os\.Create|File\.write|fs::write|put_contents"
_SHELL = re.compile(r"#!.*\b(?:ba|z|da)?sh\b")
_LONGEST_LINE = 300


def seems_written_by(files: Iterable[str], path: str, folder: str, command: str = "") -> bool:
    """Whether the file is named as an output, or the program's code or `command` opens it for writing."""
    if is_code(path):
        return False
    name = os.path.basename(path)
    if _NAMED_AS_OUTPUT.search(os.path.relpath(path, folder).lower()) or _writes(
        command, name, is_shell=True
    ):
        return True
    texts = ((file, text_of(file)) for file in files if is_code(file))
    return any(
        _writes(text, name, is_shell=file.endswith("sh") or bool(_SHELL.match(text))) for file, text in texts
    )


def _writes(code: str, name: str, *, is_shell: bool) -> bool:
    """The file may be written by its name, or through a variable that holds only its path."""
    if name not in code:
        return False
    lines = [line[:_LONGEST_LINE] for line in code.splitlines()]
    named = rf"""(?<![\w.-]){re.escape(name)}(?![\w.-])["'`]?"""
    holders = [
        found[1]
        for line in lines
        if name in line and not re.search(r"read|load|open|require|\bcat\b", line.replace(name, ""), re.I)
        if (found := re.search(rf"(\w+) *:?=(?!=).*{named}(?:, import\.meta\.url)?[); ]*$", line))
        if len(re.findall(rf"\b{found[1]} *:?=(?!=)", code)) == 1
    ]
    if is_shell:
        file = "|".join([named, *(rf"\$\{{?{holder}\b" for holder in holders)])
        pattern = rf"(?:(?<![=-])>|\btee(?: -a)?) *[^\s;|&()<>]*(?:{file})"
    else:
        file = "|".join([named, *(rf"\b{holder}\b" for holder in holders)])
        first_argument = rf"\((?:[^,()]*\([^()]*|[^,()]*)(?:{file})"
        pattern = rf"(?:{_WRITERS})\w*{first_argument}"
        pattern += rf"""|open(?:Sync)?{first_argument}\)?, *(?:mode=)?["'](?:[wax]|r\+)"""
        pattern += rf"""|(?:{file})\)?\.(?:write_text|write_bytes|open\(["'][wax])"""
    return any(re.search(pattern, line) for line in lines if re.search(file, line))
