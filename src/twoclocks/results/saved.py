"""A sweep's summary, saved beside its log so that `twoclocks list` need not read every commit.

Its name holds a hash of the commits that it was made from, so one that is out of date is never found.
"""

import contextlib
import hashlib
import json

from twoclocks.errors import LedgerError
from twoclocks.ledger.deletion import BEING_DELETED
from twoclocks.ledger.files import LogFiles
from twoclocks.results.summary import summarize
from twoclocks.results.summary_types import Summary

SUMMARY_VERSION = 7
"""Raise it whenever the same log would get another summary."""


def save_summary(files: LogFiles, summary: Summary) -> None:
    """Store the summary, if it is of the latest commit. That only saves time, so it may fail."""
    with contextlib.suppress(LedgerError):
        entries = files.store.list(files.folder)
        if len(commits := _commits(entries)) == summary["commit"]:
            files.store.create(f"{files.folder}/{_name(commits)}", json.dumps(summary).encode())


def saved_or_new_summary(files: LogFiles) -> Summary:
    entries = files.store.list(files.folder)
    if (name := _name(_commits(entries))) in entries and BEING_DELETED not in entries:
        with contextlib.suppress(ValueError):
            summary: Summary = json.loads(files.get(f"{files.folder}/{name}"))
            summary["sweep"] = files.folder.rpartition("/")[2]  # The folder may have been renamed.
            return summary
    return summarize(files)


def _commits(entries: dict[str, int]) -> list[tuple[str, int]]:
    return sorted((name, size) for name, size in entries.items() if name.endswith(".parquet"))


def _name(commits: list[tuple[str, int]]) -> str:
    """The file's name. It starts with an underscore, so that pandas passes over it."""
    return f"_summary-{hashlib.sha256(repr([SUMMARY_VERSION, commits]).encode()).hexdigest()[:16]}.json"
