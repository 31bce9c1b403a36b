"""Where twoclocks keeps its own files on this machine."""

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import IO

import platformdirs


def home() -> Path:
    """The user's data directory, so that changing folder never resets a cap."""
    return Path(os.environ.get("TWOCLOCKS_HOME") or platformdirs.user_data_dir("twoclocks")).absolute()


def is_held(file: IO[str]) -> bool:
    """A lock ends with its process, however that ends, so a record that no one holds is stale."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def up_record() -> dict[str, str]:
    """The `url` and `ledger` of this home's running `twoclocks up`. Empty if there is none."""
    with contextlib.suppress(OSError, ValueError), (home() / "up.json").open() as record:
        return json.load(record) if is_held(record) else {}
    return {}
