"""Small git repositories and diffs for the tests of `twoclocks patch`."""

import difflib
import os
import subprocess

ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], env=ENV, text=True).strip()


def commit(folder, files):
    """Write the files into a repository, made if need be, and give the commit."""
    folder.mkdir(exist_ok=True)
    git(folder, "-c", "init.defaultBranch=main", "init", "-q")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


def diff(path, old, new):
    before = f"a/{path}" if old else "/dev/null"
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), before, f"b/{path}"))
