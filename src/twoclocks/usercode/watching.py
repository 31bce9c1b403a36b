"""The `watch` setting: files that count as part of an app or scorer, and files that do not."""

import fnmatch
import glob
import os
from dataclasses import dataclass
from pathlib import Path

from twoclocks.errors import BadInput, EditedMeanwhile, Reason
from twoclocks.ledger.store import Store
from twoclocks.usercode.digests import counted_digest, digest_of


@dataclass(frozen=True)
class Watching:
    """Where to look for edits: the `watch` globs, less the sweep's `case_file`, and the `ledger` of reads.

    A glob that starts with `!` names what never counts.
    """

    globs: tuple[str, ...] = ()
    case_file: str = ""
    ledger: Store | None = None

    def digests(self, root: Path) -> dict[str, str | None]:
        """Each watched file's digest. One that is named in full counts even where the app itself changes it."""
        found = {}
        for pattern in (pattern for pattern in self.globs if not pattern.startswith("!")):
            full = os.path.join(glob.escape(str(root)), os.path.expanduser(pattern))
            if not (matches := list(filter(os.path.exists, glob.glob(full, recursive=True)))):
                raise BadInput(f"`watch`: nothing matches {pattern!r} in {root}. Correct or remove it.")
            for path in map(os.path.normpath, matches + glob.glob(f"{full}/**", recursive=True)):
                if not glob.has_magic(pattern) and path == os.path.normpath(matches[0]):
                    found[path] = digest_of(path)
                elif Path(path).name != Path(self.case_file).name and not path.endswith((".log", ".pyc")):
                    found[path] = counted_digest(path)
        return {path: digest for path, digest in found.items() if digest and not self.leaves_out(path, root)}

    def leaves_out(self, path: str, root: Path) -> bool:
        """Whether a `!` glob matches this absolute path, or a folder that holds it."""
        patterns = (os.path.expanduser(pattern[1:]) for pattern in self.globs if pattern.startswith("!"))
        full = [os.path.normpath(os.path.join(glob.escape(str(root)), pattern)) for pattern in patterns]
        return any(fnmatch.fnmatchcase(path, form) for one in full for form in (one, f"{one}/*"))


def edited_meanwhile(path: str) -> EditedMeanwhile:
    return EditedMeanwhile(
        Reason.INTERRUPTED,
        f"{path} changed during the run, which would mix two versions. Run the sweep again. If the app itself "
        'writes that file, leave it out with `watch: ["!PATH"]`, or give the app a `version`.',
    )
