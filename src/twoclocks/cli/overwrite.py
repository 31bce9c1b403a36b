"""The check that a flag which writes a file destroys none of the user's own."""

import os
import re
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.report_files import START_BYTES, STARTS_OF_REPORTS


def check_output_file(flag: str, path: Path) -> None:
    """Raise `BadInput` unless the file can be written, and is new, empty or an earlier report."""
    try:
        problem = _problem(path)
    except OSError as error:
        problem = error.strerror
    if problem:
        raise BadInput(f"{flag} cannot write {path}: {problem}. Give another path.")


def _problem(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        return "permission denied"
    meant_for_output = ("/dev/stdout", "/dev/stderr", os.environ.get("GITHUB_STEP_SUMMARY"))
    if path.is_file() and str(path) not in meant_for_output:
        with path.open("rb") as file:
            start = file.read(START_BYTES)
        if start.strip() and not any(re.match(report, start, re.S) for report in STARTS_OF_REPORTS):
            return "it is not an earlier report, and may hold cases or settings"
    return None
