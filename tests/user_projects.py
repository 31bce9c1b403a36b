"""Writing a user's project, and loading and calling its code as a sweep does."""

import asyncio
import os
import subprocess
import sys

from twoclocks.ledger.store import open_store
from twoclocks.usercode.code import UserCode
from twoclocks.usercode.watching import Watching


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def loaded(given, root, *watch):
    code = UserCode.model_validate(given)
    code.load(root, Watching(watch, "cases.csv", open_store()))
    return code


def source(given, root, *watch):
    return loaded(given, root, *watch).identity()["source"]


def called(code, *args):
    return asyncio.run(code.call(*args))


def in_new_process(program, folder, **env):
    start = "import asyncio, pathlib\nfrom twoclocks.usercode.code import UserCode, Watching\n"
    start += "from twoclocks.ledger.store import open_store\n"
    end = "\ncode = UserCode.model_validate(given); code.load(pathlib.Path(), Watching(ledger=open_store()))"
    end += "\nprint(code.identity(), flush=True)"
    end += "\nif 'case' in dir(): asyncio.run(code.call(case))"
    (folder / "script.py").write_text(start + program + end)
    words = [sys.executable, "script.py"]
    done = subprocess.run(words, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert (done.stderr, "source" in done.stdout) == ("", True)
    return done.stdout
