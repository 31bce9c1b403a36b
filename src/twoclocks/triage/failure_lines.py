"""What a log line looks like when it reports a failure or starts a CI step.

The patterns are RE2's, run by Arrow over many lines at once, in time linear in the text.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_CAUSE = "|".join(
    [
        r"(?i:\b(error|fatal|panic)( ?\[[\w-]+\]| [a-z]+\d+|\([\w-]+\))?: )|\bpanicked at\b",
        r"\w(Error|Exception)( \[\w+\])?(:|$)|^E {3}|Caused by: |^\s*(E|e): |Failure/Error",
        r"^\s+\d+:\d+ +error |^\S+:\d+:\d+: [A-Z]+\d+ |^\s*\S+\.go:\d+:(\d+:)? |\[ERROR\] +\S+:\[?\d",
        r"(?i:assertion.{0,60}failed|expected.{1,80}(but (was|got)|to be)|undefined (reference|symbol))",
        r"(?i:: not found|command not found|no such file|permission denied|no space left)",
        r"(?i:segmentation fault|core dumped|out of memory|\bkilled\b)",
        r"(?i:(cannot|can't|could not|couldn't|unable to) (resolve|find|locate))",
    ]
)
_VERDICT = (
    r"\[(ERROR|FATAL|error)\] *\S|\b(FAILED|FAILURE|FAIL|FATAL)\b|^npm (ERR!|error) +\S|^\s*not ok\b"
    r"|[✖✗✕●]|^Traceback |: \*\*\* "
)
_TROUBLE = (
    r"(?i:\b(errors?|err|fail(s|ed|ing|ures?)?|fatal|exception|abort(ed|ing)?|denied|refused|timed out|cannot"
    r"|could not|unable to|not found|invalid|unexpected|mismatch|conflict|missing|critical|cancell?ed"
    r"|exit(ed with)? (code|status):? [1-9]\d*)\b)"
)
_HARMLESS = "|".join(
    [
        r"(?i:\b(0|no) (errors?|fail\w+)|\b(errors?|fail\w*)\"?[:=]? ?(0|null|false)\b)",
        r"^\s*(ok \d|[✓✔√]|--- PASS|=== RUN|PASS\b).*|.*(\bPASSED\b|\bXFAIL\b|\.\.\. ok$).*",
        r"(?i:^(\[ERROR\]|npm \S+)? *(to see|re-run|for more info|please refer|(-> )?\[help|a complete).*)",
        r"(?i:^\W*(npm )?(warn(ing)?|debug)\b.*)",
        r"(?i:[/_.-](errors?|fail)\b[^:\s]|\b(errors?|fail)[/_-]|--fail\b)",
    ]
)
_STEP = (
    r"^(##\[group\]Run |##\[section\]Starting|Post job cleanup|(section_end:\S+ +)?section_start:\d"
    r"|travis_fold:start|\[Pipeline\] \{ \(|\[[^\]]+\] \$ |Step \d+/\d+ : |~~~ )"
)
_RUNNER_PREFIX = r"^([^\t]*\t[^\t]*\t)?\x{feff}?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z ?"


def column(lines: Sequence[str]) -> pa.Array:
    """The lines without the time stamp that a CI runner puts before each, which costs many tokens."""
    return pc.replace_substring_regex(pa.array(lines, pa.string()), _RUNNER_PREFIX, "", max_replacements=1)


def _matches(lines: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(lines, pattern))


def step_starts(lines: pa.Array) -> NDArray[np.intp]:
    return np.flatnonzero(_matches(lines, _STEP))


def failures(lines: pa.Array) -> list[tuple[int, int, str]]:
    """For each line that reports trouble: its index, its grade and its template.

    The grade is 2 if it names a cause, 1 if it says that something failed, and 0 for a worrying word.
    Lines that differ only in their numbers have one template.
    """
    indices = np.flatnonzero(_matches(lines, f"{_CAUSE}|{_VERDICT}|{_TROUBLE}"))
    hits = pc.replace_substring_regex(lines.take(indices), _HARMLESS, " ")
    grades = np.select([_matches(hits, sign) for sign in (_CAUSE, _VERDICT, _TROUBLE)], [2, 1, 0], -1)
    real = grades >= 0
    templates = pc.replace_substring_regex(
        pc.utf8_slice_codeunits(hits.filter(real), 0, 200), r"\w*\d\w*", ""
    )
    return list(zip(indices[real].tolist(), grades[real].tolist(), templates.to_pylist(), strict=True))


def focus(lines: Sequence[str]) -> list[int]:
    """Where each line first names a cause, or else reports trouble, or else ends."""
    plain = pa.array([line.encode("ascii", "replace") for line in lines], pa.binary())
    causes, troubles = (pc.find_substring_regex(plain, sign).to_pylist() for sign in (_CAUSE, _TROUBLE))
    return [
        next(place for place in (cause, trouble, len(line)) if place >= 0)
        for cause, trouble, line in zip(causes, troubles, lines, strict=True)
    ]
