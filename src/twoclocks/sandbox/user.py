"""Who guarded code runs as, and the scratch folders that it is given."""

import contextlib
import os
import pwd
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from twoclocks.errors import BadInput


@dataclass(frozen=True)
class SandboxUser:
    """The user that runs guarded code. `dropped` is true if twoclocks is root, and so is not that user."""

    name: str
    uid: int
    gid: int
    dropped: bool

    def reaches(self, path: Path) -> bool:
        """Whether every folder on the way to `path`, and `path` if it is one, lets this user in."""
        if not self.dropped:
            return True
        real = path.resolve()
        for folder in filter(os.path.isdir, {path, *path.parents, real, *real.parents}):
            about = folder.stat()
            bit = 0o100 if about.st_uid == self.uid else 0o010 if about.st_gid == self.gid else 0o001
            if not about.st_mode & bit:
                return False
        return True

    def give(self, folder: Path) -> None:
        """Hand over a scratch folder. Links are never followed, so nothing outside it changes owner."""
        if self.dropped:
            for parent, folders, files in os.walk(folder, topdown=False):
                for name in folders + files:
                    os.lchown(os.path.join(parent, name), self.uid, self.gid)
            os.lchown(folder, self.uid, self.gid)

    @contextlib.contextmanager
    def scratch(self, within: Path | None = None) -> Iterator[Path]:
        """A temporary folder that this user may pass through, and other users may not."""
        usual = within or Path(tempfile.gettempdir())
        folder = Path(tempfile.mkdtemp(prefix="twoclocks-", dir=usual if self.reaches(usual) else "/tmp"))
        try:
            if self.dropped:
                os.chown(folder, -1, self.gid)
            folder.chmod(0o710 if self.dropped else 0o700)
            yield folder.resolve()
        finally:
            remove(folder)


def sandbox_user(run_as: str | None) -> SandboxUser:
    uid, gid = os.geteuid(), os.getegid()
    if uid != 0 and run_as is None:
        with contextlib.suppress(KeyError):
            return SandboxUser(pwd.getpwuid(uid).pw_name, uid, gid, dropped=False)
        return SandboxUser(str(uid), uid, gid, dropped=False)
    name = run_as or "nobody"
    try:
        user = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, ValueError, OverflowError):
        raise BadInput(f"There is no user {name!r} to run the code as. Name an unprivileged user.") from None
    if user.pw_uid == 0 or user.pw_gid == 0:
        raise BadInput(f"A model's code never runs as root, or in root's group, as {name!r} would.")
    if uid not in (0, user.pw_uid):
        raise BadInput(
            f"Only root can run the code as {name!r}. Leave that setting out to run it as yourself."
        )
    return SandboxUser(user.pw_name, user.pw_uid, user.pw_gid, dropped=uid == 0)


def remove(folder: Path) -> None:
    """Delete a scratch folder, whatever modes the code left in it."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, folders, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in folders):
                if not inner.is_symlink():
                    with contextlib.suppress(OSError):
                        inner.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
