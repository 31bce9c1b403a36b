"""How a file that twoclocks has written is known by its start."""

import contextlib
import re

START_BYTES = 1 << 16
STARTS_OF_REPORTS = (
    rb"<!doctype html>.*twoclocks</title>",
    rb"<\?xml[^>]*>\s*<testsuites\b",
    rb"## .*\n\|:--\|--:",
    rb"case_id,variant,repeat,outcome,",
)
_START_OF_JSON = rb'\{\s+"sweep": "'


def is_report(path: str) -> bool:
    """Whether the file is a report, or what `--json` has printed."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(START_BYTES)
        return any(re.match(report, start, re.S) for report in (*STARTS_OF_REPORTS, _START_OF_JSON))
    return False
