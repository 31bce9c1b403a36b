"""Which layer a failed suite belongs to, from the evidence and earlier receipts. Free of I/O.

The rules are tried from the host inwards, so the patch is blamed only when nothing beneath it explains.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from twoclocks.durations import format_duration
from twoclocks.patch.receipts import Receipt
from twoclocks.probe.host import TIMINGS, Baseline, changed, describe
from twoclocks.sandbox.process import CodeResult
from twoclocks.text import excerpt

USUAL_OPEN_FILES = 1024
USUAL_FREE_MIB = 1024
USUAL_UMASKS = ("0022", "0002")

NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|\bENOSPC\b|\bEDQUOT\b", re.I)
_NO_FILES = re.compile(r"Too many open files|\bEMFILE\b", re.I)
_NOT_EXECUTED = re.compile(r"Permission denied|\bEACCES\b|failed to map segment", re.I)
# How pytest, unittest, Go, TAP, Cargo and Jest name a test that failed.
_FAILED_TEST = re.compile(
    r"^\s*(?:(?:FAILED|ERROR) (?!\()(.+?)(?: - .*)?|(?:FAIL|ERROR): (\w+ \(.+)|--- FAIL: (\S+).*"
    r"|not ok \d+ (?:- )?(.+)|test (\S+) \.\.\. FAILED|● (.+))$",
    re.M,
)


class Layer(StrEnum):
    """What a failed patch run is put down to."""

    HOST_LIMITS = "host_limits"
    UMASK_OR_MOUNT = "umask_or_mount"
    SLOW_HOST = "slow_disk_or_cpu"
    QUOTA = "quota_or_rate_limit"
    ENDPOINT = "endpoint"
    STALE_COMMIT = "stale_commit"
    NONDETERMINISM = "model_nondeterminism"
    ALREADY_FAILING = "suite_already_fails"
    PATCH = "patch"


Diagnosis = tuple[Layer, str]


@dataclass(frozen=True)
class SuiteFailure:
    """A failed suite. `earlier` holds the runs of the same command on the same repository, oldest first.

    `usual_umask` is the patched suite once more, under umask 022, if the host's is unusual.
    """

    receipt: Receipt
    earlier: Sequence[Receipt]
    patched: CodeResult
    unpatched: CodeResult
    usual_umask: CodeResult | None
    tip: str | None

    @property
    def host(self) -> Baseline:
        return dict(self.receipt["baseline"])

    @property
    def passed_before(self) -> list[Receipt]:
        """Runs in which this very patch passed on this very commit."""
        return _passed(self.earlier, self.receipt, "git_commit", "patch_sha256")

    def in_both(self, symptom: re.Pattern[str]) -> bool:
        return not self.unpatched.passed and bool(symptom.search(self.unpatched.output))


def diagnose(failure: SuiteFailure) -> Diagnosis:
    return next(filter(None, (rule(failure) for rule in _RULES)), None) or _patch(failure)


def other_patch_passed(receipt: Receipt, earlier: Sequence[Receipt]) -> Diagnosis | None:
    for other in _passed(earlier, receipt, "git_commit", "prompt_sha256") if receipt.get("model") else ():
        if other["patch_sha256"] != receipt.get("patch_sha256"):
            now = f"patch {receipt['patch_sha256'][:12]}" if receipt.get("patch_sha256") else "no patch"
            return Layer.NONDETERMINISM, (
                f"The same prompt gave patch {other['patch_sha256'][:12]} in run {other['run_id'][:8]}, "
                f"which passed, and {now} now."
            )
    return None


def _passed(earlier: Sequence[Receipt], receipt: Receipt, *same: str) -> list[Receipt]:
    alike = (other for other in reversed(earlier) if all(other[name] == receipt.get(name) for name in same))
    return [other for other in alike if other["outcome"] == "passed"]


def _ran_out(
    failure: SuiteFailure, symptom: re.Pattern[str], fact: str, usual: int, what: str
) -> Diagnosis | None:
    """A patch can leak, so the symptom counts only if the host is short, or was seen to matter."""
    if not (found := symptom.search(failure.patched.output)):
        return None
    here, *before = (
        math.inf if (value := run["baseline"][fact]) is None else value
        for run in (failure.receipt, *failure.passed_before)
    )
    roomier = any(value >= 2 * here for value in before)
    if here < usual or roomier or failure.in_both(symptom):
        return Layer.HOST_LIMITS, f'The suite said "{found[0]}", and this host has {here:,} {what}.'
    return None


def _open_files(failure: SuiteFailure) -> Diagnosis | None:
    return _ran_out(failure, _NO_FILES, "open_files", USUAL_OPEN_FILES, "as its limit on open files")


def _space(failure: SuiteFailure) -> Diagnosis | None:
    return _ran_out(failure, NO_SPACE, "scratch_free_mib", USUAL_FREE_MIB, "MiB free for the scratch copy")


def _mount(failure: SuiteFailure) -> Diagnosis | None:
    if failure.host["scratch_noexec"] and (found := _NOT_EXECUTED.search(failure.patched.output)):
        return Layer.UMASK_OR_MOUNT, (
            f'The suite said "{found[0]}", and the scratch folder is mounted noexec. Set TMPDIR to another.'
        )
    return None


def _umask(failure: SuiteFailure) -> Diagnosis | None:
    if failure.usual_umask and failure.usual_umask.passed:
        return (
            Layer.UMASK_OR_MOUNT,
            f"The suite fails under umask {failure.host['umask']}, and passes under 0022.",
        )
    return None


def _slow(failure: SuiteFailure) -> Diagnosis | None:
    """A patch can loop forever, so it must have passed before, or the suite be too slow without it."""
    timed_out = failure.patched.overran == "time"
    if not timed_out and not re.search(r"timed? ?out|deadline", failure.patched.output, re.I):
        return None
    finished = [r for r in reversed(failure.earlier) if r["suite_s"] and not r["suite_overran"]]
    for other in finished if timed_out else failure.passed_before:
        moved = changed(other["baseline"], failure.host)
        slower = {name: to for name, to in moved.items() if name in TIMINGS and to["after"] > to["before"]}
        if slower and (other in failure.passed_before or failure.unpatched.overran == "time"):
            return Layer.SLOW_HOST, (
                f"The suite ran out of time. It took {format_duration(other['suite_s'])} in run "
                f"{other['run_id'][:8]}, and the host has slowed since: {'; '.join(describe(slower))}."
            )
    return None


def _stale(failure: SuiteFailure) -> Diagnosis | None:
    commit, branch = failure.receipt["git_commit"], failure.receipt["branch"]
    if failure.tip not in (None, commit) and _result(failure.patched) == _result(failure.unpatched):
        return Layer.STALE_COMMIT, (
            f"The receipt is for {commit[:12]}, but {branch} is at {failure.tip!s:.12}, "
            "and the patch changes no result."
        )
    return None


def _nondeterminism(failure: SuiteFailure) -> Diagnosis | None:
    return other_patch_passed(failure.receipt, failure.earlier)


def _already_failing(failure: SuiteFailure) -> Diagnosis | None:
    patched, unpatched = failure.patched, failure.unpatched
    same = _result(patched) == _result(unpatched)
    if unpatched.passed or not (same or (set() < failed_tests(patched) <= failed_tests(unpatched))):
        return None
    effect = "changes no result" if same else "breaks no other test"
    return (
        Layer.ALREADY_FAILING,
        f"Without the patch the suite fails too ({unpatched.ending}); the patch {effect}.",
    )


def _patch(failure: SuiteFailure) -> Diagnosis:
    new = sorted(failed_tests(failure.patched) - failed_tests(failure.unpatched))
    without = "passes" if failure.unpatched.passed else f"fails in another way ({failure.unpatched.ending})"
    names = f" Newly failing: {excerpt(', '.join(new), 300)}." if new else ""
    return (
        Layer.PATCH,
        f"With the patch the suite fails ({failure.patched.ending}); without, it {without}.{names}",
    )


def failed_tests(outcome: CodeResult) -> set[str]:
    return {"".join(groups).strip() for groups in _FAILED_TEST.findall(outcome.output)}


def _result(outcome: CodeResult) -> tuple[str, set[str]]:
    """If the suite names no test, its last lines stand for it, less the numbers and paths that vary."""
    last = "" if outcome.overran else "\n".join(outcome.output.strip().splitlines()[-4:])
    return outcome.ending, failed_tests(outcome) or {re.sub(r"/\S+|0x\w+|\d+", "", last)}


_RULES: Sequence[Callable[[SuiteFailure], Diagnosis | None]] = (
    *(_open_files, _space, _mount, _umask, _slow),
    *(_stale, _nondeterminism, _already_failing),
)
