"""Providers' replies, made up and passed through the classifier."""

import json
import re
from pathlib import Path

from twoclocks.providers.classify import classify

NOW = 1_800_000_000.0
_FILE = Path(__file__).parent / "providers" / "provider_replies.json"
SAMPLES = {each["name"]: each for each in json.loads(_FILE.read_bytes())}


def sample(name):
    def timed(text):
        return re.sub(r"\{now_ms\+(\d+)\}", lambda found: str(int(NOW * 1000) + int(found[1])), text)

    each = SAMPLES[name]
    headers = {header: timed(value) for header, value in each["headers"].items()}
    return classify(each["status"], headers, timed(each["body"]).encode(), NOW)


def read(body, status=200, headers=None, request=None):
    text = body if isinstance(body, str) else json.dumps(body)
    return classify(status, headers or {}, text.encode(), NOW, request)


def chat(content, finish="stop", **message):
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": finish}]}


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def delta(content, finish=None):
    return {"choices": [{"delta": {"content": content}, "finish_reason": finish}]}
