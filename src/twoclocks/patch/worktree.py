"""What the user's working tree holds that its last commit does not."""

import contextlib
import os
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.patch.git import fields, git
from twoclocks.text import excerpt

_NAMES_SHOWN = 10
_TOOL_FOLDERS = (".venv", "venv", "node_modules", "__pycache__", ".pytest_cache", "*.egg-info")
_LEFTOVERS = ("*.diff", "*.patch", "*.log", "*.orig", "*.rej", ".DS_Store")


def uncommitted_files(tree: Path, ledger: Path) -> list[str]:
    """Changed and new files, except new ones that are no part of a project: tools, patches and our own output."""
    status = fields(
        git(tree, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", users=True)
    )
    ignored = [f"--exclude={pattern}" for pattern in (*_TOOL_FOLDERS, *_LEFTOVERS)]
    new = fields(git(tree, "ls-files", "-z", "--others", "--exclude-standard", *ignored, users=True))
    ledger = ledger.resolve()
    new = [name for name in new if not ((tree / name).is_relative_to(ledger) or _is_our_output(tree / name))]
    return sorted({entry[3:] for entry in status} | set(new))


def uncommitted_error(names: list[str]) -> BadInput:
    listed = ", ".join(excerpt(name) for name in names[:_NAMES_SHOWN])
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return BadInput(
        f"The suite would run without your uncommitted changes to {listed}{more}. "
        "Commit them, or give --revision HEAD to leave them out."
    )


def _is_our_output(path: Path) -> bool:
    """True of the file in `twoclocks patch ... > result.json`."""
    with contextlib.suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False
