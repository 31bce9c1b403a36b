"""The hash behind every key. Changing what it covers makes every user pay for every answer again."""

import hashlib
import json
from typing import Any

KEY_VERSION = 1
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*parts: Any) -> str:
    return hashlib.sha256(_canonical([KEY_VERSION, *parts]).encode()).hexdigest()
