"""Where twoclocks keeps its own files on this machine."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The user's data directory, so that changing folder never resets a cap."""
    return Path(os.environ.get("TWOCLOCKS_HOME") or platformdirs.user_data_dir("twoclocks")).absolute()
