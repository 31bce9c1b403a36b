"""The gate: git says which paths a patch would touch, and each must be inside the allowlist.

The patch is tried on an index, where no file is written. What is applied later is the difference between
that index and the commit, so it is exactly what the gate saw.
"""

import codecs
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from twoclocks.errors import BadInput
from twoclocks.patch.git import GitFailed, Pinned, fields, git
from twoclocks.text import excerpt

DEFAULT_ALLOW = ("src/", "test/", "tests/")
MAX_PATCH_BYTES = 16 << 20
_SPECIAL = {"120000": "a symlink", "160000": "a submodule"}
# Models miscount the lines of a hunk, leave out its context and lose carriage returns.
_FORGIVING = ("--recount", "--unidiff-zero", "--ignore-whitespace")
_HEADERS = re.compile(rb'^--- "?([^\t\r\n]*).*\n\+\+\+ "?([^\t\r\n]*).*\n@@|^diff --git "?(\S*)', re.M)


@dataclass(frozen=True)
class Inspection:
    """What the gate found. `misses` say why it is shut; `diff` is a passing patch as git would write it.

    If git cannot read or apply it, `exit_code` and `error` are git's. If it is `repaired`, a plain
    `git apply` would take `diff` but not the patch as it was given.
    """

    paths: list[str]
    misses: list[str]
    diff: bytes = b""
    exit_code: int = 0
    error: str = ""
    wall_s: float = 0.0
    repaired: bool = False


def allowlist(entries: Iterable[str]) -> list[str]:
    """The entries as git spells paths. One that ends in a slash is a folder, and never a file."""
    allowed = []
    for typed in filter(None, (part.strip() for entry in entries for part in entry.split(","))):
        path = PurePosixPath(typed)
        if path.is_absolute() or ".." in path.parts or re.search(r"[*?]", typed):
            raise BadInput(
                f"--allow takes a folder or file from the top of the repository, such as src/, "
                f"not {excerpt(typed, 80)}."
            )
        allowed.append(f"{path}/" if typed.endswith("/") else str(path))
    return allowed


def is_allowed(path: str, allowed: Sequence[str]) -> bool:
    return any(PurePosixPath(path).is_relative_to(entry) and entry != f"{path}/" for entry in allowed)


def inspect(pinned: Pinned, patch: bytes, allow: Sequence[str], forgiving: bool = False) -> Inspection:
    plain = patch.removeprefix(codecs.BOM_UTF8)
    # Git ends no header with CRLF, so an editor did. Only if the files have such ends too are they meant.
    if re.search(rb"(?m)^(@@|\+\+\+|diff) .*\r$", plain):
        seen = _inspect(pinned, plain.replace(b"\r\n", b"\n"), allow, forgiving)
        if not seen.exit_code:
            return replace(seen, repaired=True)
    seen = _inspect(pinned, plain, allow, forgiving)
    return replace(seen, repaired=seen.repaired or forgiving or plain != patch or not patch.endswith(b"\n"))


def _inspect(pinned: Pinned, patch: bytes, allow: Sequence[str], forgiving: bool) -> Inspection:
    patch += b"" if patch.endswith(b"\n") else b"\n"
    headers = [name for found in _HEADERS.findall(patch) for name in found if name not in (b"", b"/dev/null")]
    # Git would drop the leading slash, and apply the rest as a relative path.
    if absolute := sorted({name.decode(errors="replace") for name in headers if name.startswith(b"/")}):
        return Inspection(absolute, [f"{excerpt(name)} is an absolute path" for name in absolute])
    apply = [
        "apply",
        "--whitespace=nowarn",
        f"-p{_levels(headers, pinned, allow)}",
        *(_FORGIVING * forgiving),
    ]
    paths: list[str] = []
    began = time.monotonic()
    try:
        # Git names one side of a rename or copy, and the other when the patch is reversed.
        for direction in ((), ("--reverse",)):
            listed = fields(git(pinned.folder, *apply, *direction, "--numstat", "-z", given=patch))
            paths = sorted({*paths, *(entry.split("\t", 2)[2] for entry in listed)})
        if misses := list(_misses(paths, pinned.modes, allow)):
            return Inspection(paths, misses)
        git(pinned.folder, "read-tree", pinned.commit)
        git(pinned.folder, *apply, "--cached", given=patch)
    except GitFailed as error:
        return Inspection(paths, [], b"", error.exit_code, str(error), time.monotonic() - began)
    compare = ("diff-index", "--cached", "--no-renames", pinned.commit)
    raw = fields(git(pinned.folder, *compare, "--raw", "-z"))
    new_modes = {path: change.split()[1] for change, path in zip(raw[::2], raw[1::2], strict=True)}
    paths = sorted({*paths, *new_modes})
    if misses := [*_misses(paths, pinned.modes, allow)] or [*_misses(paths, new_modes, allow)]:
        return Inspection(paths, misses)
    return Inspection(paths, [], git(pinned.folder, *compare, "--patch", "--binary"), repaired="-p0" in apply)


def _levels(headers: Sequence[bytes], pinned: Pinned, allow: Sequence[str]) -> int:
    """How many leading folders to drop: one, as for a/ and b/, unless the names start at the top already."""
    firsts = {name.decode(errors="replace").partition("/")[0] for name in headers}
    tops = {path.partition("/")[0] for path in (*pinned.modes, *allowlist(allow))}
    return 0 if firsts & tops and not firsts <= {"a", "b"} else 1


def _misses(paths: Iterable[str], modes: dict[str, str], allow: Sequence[str]) -> Iterator[str]:
    allowed = allowlist(allow)
    for path in paths:
        shown, pure = excerpt(path), PurePosixPath(path)
        special = next(
            filter(None, (_SPECIAL.get(modes.get(str(p), "")) for p in (pure, *pure.parents))), None
        )
        if pure.is_absolute():
            yield f"{shown} is an absolute path"
        elif ".." in re.split(r"[/\\]", path):
            yield f"{shown} has .. in it"
        elif re.search(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])", path, re.I):
            yield f"{shown} is a part of .git"
        elif special:
            yield f"{shown} is, or lies behind, {special}"
        elif not is_allowed(path, allowed):
            yield f"{shown} is outside --allow ({', '.join(allow)})"
