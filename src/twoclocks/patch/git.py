"""One commit, fetched into a scratch repository. The user's own repository is only ever read."""

import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.masking import mask_message
from twoclocks.text import excerpt

GIT_TIMEOUT_S = 900
_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*://|[^/]+:", re.I)
_WITH_A_LOGIN = re.compile(
    r"(?![^/]*ssh://)[^/]*://(?:[^/]*@|.*\?)"  # Only SSH has a use for a bare user name.
    r"|[^/]*://[^/@:\[]*:(?!\d+/)[^@]*@|[^/@:]+:[^/@]+@[^/]+:",
    re.I,
)
_TRANSPORT_SETTINGS = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG", "GIT_EXEC_PATH")
_QUICK_PACKING = "--upload-pack=git -c pack.window=0 -c pack.compression=1 upload-pack"
"""For a source on this machine, where making the pack small would take most of a fetch's time."""


class GitFailed(BadInput):
    """A git command that ended with an error."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def git(folder: Path, *words: str, given: bytes = b"", users: bool = False, umask: int = -1) -> bytes:
    """With `users`, git has the user's settings, such as logins. Without, no hook or filter can run."""
    env = {
        n: v
        for n, v in os.environ.items()
        if n[:4] != "GIT_" or (users and n.startswith(_TRANSPORT_SETTINGS))
    }
    env |= {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    if not users:
        env |= {
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_PARAMETERS": "'core.fsync=none'",
            "HOME": os.devnull,
            "XDG_CONFIG_HOME": os.devnull,
        }
    argv = ["git", "--no-optional-locks", "-C", str(folder), *words]
    try:
        done = subprocess.run(
            argv, input=given, capture_output=True, env=env, umask=umask, timeout=GIT_TIMEOUT_S
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise BadInput(f"git {words[0]} could not run: {error}. Check that git is installed.") from None
    if done.returncode:
        raise GitFailed(excerpt(mask_message(done.stderr.decode(errors="replace")), 400), done.returncode)
    return done.stdout


def _line(folder: Path, *words: str, users: bool = False) -> str:
    return os.fsdecode(git(folder, *words, users=users)).removesuffix("\n")


def fields(output: bytes) -> list[str]:
    """What git printed with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def checked_source(source: str) -> str:
    """A git URL, or the top of the working tree that holds a local folder."""
    if _WITH_A_LOGIN.match(source.strip()):
        raise BadInput(
            "A git URL is recorded, so it may hold no login or query. Use a credential helper or an SSH key."
        )
    if _REMOTE.match(source):
        return source
    folder = Path(source).expanduser()
    try:
        bare = _line(folder, "rev-parse", "--is-bare-repository", users=True) == "true"
        return _line(folder, "rev-parse", "--absolute-git-dir" if bare else "--show-toplevel", users=True)
    except GitFailed as error:
        raise BadInput(f"Run this in a git repository, or name one with --repo. Git said: {error}") from None


@dataclass(frozen=True)
class Pinned:
    """A commit, fetched into `folder` with no files. `branch` is the ref whose tip it should be."""

    source: str
    branch: str
    commit: str
    folder: Path

    @classmethod
    def fetch(cls, source: str, revision: str, folder: Path) -> "Pinned":
        source = checked_source(source)
        if not revision or revision.startswith(("-", "+")) or re.search(r"[:*\s]", revision):
            raise BadInput(f"{excerpt(revision, 80)!r} is not a revision. Give a branch, tag or commit.")
        folder.mkdir(0o700)
        try:
            commit = _fetch(source, revision, folder)
            branch = f"refs/heads/{revision.removeprefix('refs/heads/')}"
            if not _tip(folder, source, branch):
                branch = "HEAD"
            if branch == "HEAD" and not _REMOTE.match(source):
                branch = _line(Path(source), "rev-parse", "--symbolic-full-name", "HEAD", users=True)
        except GitFailed as error:
            raise BadInput(f"Cannot get the commit {revision} of {source}. Git said: {error}") from None
        return cls(source, branch, commit, folder)

    @property
    def tree(self) -> Path | None:
        """The user's working tree, if the source is one."""
        return (
            Path(self.source)
            if not _REMOTE.match(self.source) and Path(self.source, ".git").exists()
            else None
        )

    @cached_property
    def modes(self) -> dict[str, str]:
        """The mode of every path in the commit."""
        entries = fields(git(self.folder, "ls-tree", "-rz", self.commit))
        return {entry.partition("\t")[2]: entry[:6] for entry in entries}

    def read(self, path: str) -> bytes:
        return git(self.folder, "cat-file", "blob", f"{self.commit}:{path}")

    def tip(self) -> str | None:
        """Where the branch is now, if the source still answers."""
        with contextlib.suppress(BadInput):
            return _tip(self.folder, self.source, self.branch)
        return None

    def copy(self, target: Path, umask: int = -1) -> None:
        """Check the commit out as a repository of its own, with no remote and no history."""
        target.mkdir()
        _init(target, self.commit)
        git(target, "fetch", "-q", "--depth=1", "--no-write-fetch-head", str(self.folder), self.commit)
        git(target, "checkout", "-q", "--detach", self.commit, umask=umask)


def _init(folder: Path, commit: str) -> None:
    git(folder, "init", "-q", "--template=", f"--object-format={'sha256' if len(commit) == 64 else 'sha1'}")


def _fetch(source: str, revision: str, folder: Path) -> str:
    def resolve(where: Path, name: str) -> str:
        return _line(where, "rev-parse", "--verify", f"{name}^{{commit}}", users=True)

    fetch = ["-c", f"core.hooksPath={os.devnull}", "fetch", "-q", "--no-tags", "--no-auto-gc"]
    if not _REMOTE.match(source):
        revision = resolve(Path(source), revision)
        fetch.append(_QUICK_PACKING)
    _init(folder, revision)
    try:
        git(folder, *fetch, "--depth=1", "--", source, revision, users=True)
        return resolve(folder, "FETCH_HEAD")
    except GitFailed:  # A short hash, or a server that only gives whole branches.
        everything = ("+refs/heads/*:refs/remotes/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/heads/fetched")
        git(folder, *fetch, "--", source, *everything, users=True)
        git(folder, "symbolic-ref", "HEAD", "refs/heads/fetched")
        return resolve(folder, revision)


def _tip(folder: Path, source: str, ref: str) -> str | None:
    lines = _line(folder, "ls-remote", "--", source, ref, users=True).splitlines()
    return next((line.partition("\t")[0] for line in lines if line.partition("\t")[2] == ref), None)
