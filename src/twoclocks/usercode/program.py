"""The files of a command: what they held when the sweep was planned, and whether they still do."""

import contextlib
import json
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from twoclocks.home import home
from twoclocks.keys import digest
from twoclocks.usercode import observe
from twoclocks.usercode.digests import (
    EMPTY_FILE,
    counted_digest,
    finish_note,
    save_note,
    slow_digest,
    stamp,
    variables,
    was_written_by_an_app,
)
from twoclocks.usercode.loaded import get_ready
from twoclocks.usercode.mentions import Mentions, is_code
from twoclocks.usercode.outputs import seems_written_by
from twoclocks.usercode.watching import Watching, edited_meanwhile


class ProgramFiles:
    """What `command` depends on when it is run in `folder`. `root` is the sweep's folder, and holds `watch`.

    A file that appears while the app runs is the app's own. So that a kill does not make it the user's, the files
    that were there before are listed in the twoclocks home until the run ends.
    """

    def __init__(
        self, command: Sequence[str], folder: Path, root: Path, watching: Watching, timeout_s: float
    ) -> None:
        self._command, self._folder, self._root, self._watching = command, str(folder), root, watching
        self._listing = home() / "written" / f"running-{digest(self._folder, command)[:32]}"
        self._own: set[str] = set()
        self._running = False
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._stamps: dict[str, list[int]] = {}
        get_ready("", root, watching.ledger.address if watching.ledger else None)
        get_ready("", folder, None)
        self._search()
        self._note_what_a_killed_run_made(timeout_s)
        self._planned = {file: counted_digest(file) for file in self._files} | watching.digests(root)

    @property
    def files(self) -> list[Path]:
        return sorted(Path(file) for file, found in self._planned.items() if found)

    def digest(self) -> str:
        """The same in every checkout. An empty file is left out, since a shell makes one for `> FILE`."""
        counted = (file for file, found in self._planned.items() if found not in (None, EMPTY_FILE))
        files = sorted((os.path.relpath(file, self._folder), self._planned[file]) for file in counted)
        named = variables(set(re.findall(r"\w+", " ".join(self._command))))
        return slow_digest(ascii([files, sorted(named.items())]))

    def check(self) -> None:
        """Call it before and after each unit. Raises `EditedMeanwhile` if a file is no longer as planned."""
        self._keep_listing()
        stamps = self._stamps
        if all(stamp(path) == then for path, then in stamps.items()):
            return
        if any(stamp(folder) != stamps[folder] for folder in self._folders):
            self._search()
        now = {path: stamp(path) for path in {*self._stamps, *self._planned}}
        self._stamps = stamps
        for file in sorted({*self._files, *self._planned} - self._own):
            if now[file] != stamps.get(file) and counted_digest(file) != self._planned.get(file):
                if not self._is_the_apps(file):
                    raise edited_meanwhile(file)
                self._take_as_own(file, self._planned.get(file))
        self._stamps = now

    def close(self) -> None:
        """The app has ended, so from now on any change is the user's."""
        if self._running:
            with contextlib.suppress(
                Exception
            ):  # An edit after the last answer is for the next plan to find.
                self.check()
            for file in self._own:
                finish_note(file)
            self._listing.unlink(missing_ok=True)
            self._running, self._own = False, set()

    def _search(self) -> None:
        found = Mentions(self._command, self._folder, self._may_count)
        watched = self._watching.digests(self._root) if not self._running else self._planned
        self._files, self._folders = found.files | watched.keys(), found.folders
        self._stamps = {path: stamp(path) for path in self._files | self._folders}

    def _may_count(self, path: str) -> bool:
        is_cases = path == os.path.normpath(self._root / os.path.expanduser(self._watching.case_file))
        is_installed = not {"node_modules", ".venv", "venv"}.isdisjoint(
            os.path.relpath(path, self._folder).split("/")
        )
        left_out = is_cases or is_installed or self._watching.leaves_out(path, self._root)
        return not left_out and observe.is_the_users(path)

    def _is_the_apps(self, file: str) -> bool:
        if self._planned.get(file) in (None, EMPTY_FILE) or was_written_by_an_app(file):
            return True
        return seems_written_by(self._files, file, self._folder, " ".join(self._command))

    def _take_as_own(self, file: str, before: str | None) -> None:
        self._own.add(file)
        save_note(file, before, finished=False)

    def _keep_listing(self) -> None:
        with contextlib.suppress(OSError):
            if not self._running:
                self._running = True
                for file in filter(was_written_by_an_app, self._planned):
                    self._take_as_own(file, counted_digest(file))
                self._listing.parent.mkdir(parents=True, exist_ok=True)
                self._listing.write_text(json.dumps(list(self._planned)))
            os.utime(self._listing)

    def _note_what_a_killed_run_made(self, timeout_s: float) -> None:
        with contextlib.suppress(OSError, ValueError):
            there_before = set(json.loads(self._listing.read_text()))
            latest = min(self._listing.stat().st_mtime + timeout_s, time.time())
            for file in self._files - there_before:
                if not (is_code(file) or was_written_by_an_app(file)) and os.path.getmtime(file) <= latest:
                    save_note(file, None, finished=True)
