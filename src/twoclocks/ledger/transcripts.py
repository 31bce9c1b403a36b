"""A transcript's calls in a record's `transcript` column, in a size that grows with the conversation's length.

The column is a JSON object:

- `texts` has the JSON of each distinct message or list of tools, once. An entry is that text itself,
  `{"blob": HASH}`, or `[EARLIER, START, MIDDLE, END]`: the first START and the last END characters of an
  earlier entry, with MIDDLE between them.
- `calls` has each call's facts. Its `tools` is the number of a text. Its `conversation` lists its messages, and
  then its reply if it `replied`: each item is the number of a text, or `[CALL, START, COUNT]` for a stretch of
  an earlier call's conversation.
- `images` has the hashes of the images.
"""

import bisect
import functools
import json
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from twoclocks.ledger.blobs import content_hash
from twoclocks.transcript import Call, LazyCalls, Message
from twoclocks.transcript_json import call_facts, message_from_json, message_json

_LONG = 200
"""The least that a text must share with an earlier one to be stored as a change to it."""
_COMPARED = 32
"""How many of the latest long texts a new one is compared with."""
_BLOB_FROM = 2000
"""A system prompt or tool list of this length is a blob, since other units are likely to send it too."""
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class StoredCalls(LazyCalls):
    """Calls in their stored form: the record's `column`, and the `blobs` that it needs beside it, by hash."""

    def __init__(self, column: str, blobs: Mapping[str, bytes]) -> None:
        super().__init__(lambda: unpack(column, blobs.__getitem__))
        self.column, self.blobs = column, blobs


def pack(calls: Sequence[Call], images: Mapping[str, bytes]) -> StoredCalls:
    texts, conversations, packed = _Texts(), _Conversations(), []

    @functools.cache
    def number_of(message: Message) -> int:
        return texts.add(_dumps(message_json(message)), shared=message.role in ("system", "developer"))

    for call in calls:
        facts = {name: value for name, value in call_facts(call).items() if value not in (None, "")}
        facts |= {"model": call.model, "replied": call.reply is not None}
        facts["conversation"] = conversations.add(list(map(number_of, call.conversation)))
        packed.append(facts | ({"tools": texts.add(_dumps(call.tools), shared=True)} if call.tools else {}))
    column = {"texts": texts.entries, "calls": packed, "images": list(images)}
    return StoredCalls(json.dumps(column, separators=(",", ":")), {**texts.blobs, **images})


def blob_names(column: str, *, images: bool) -> list[str]:
    """The blobs that hold the column's texts and, if asked, its images."""
    stored = json.loads(column)
    names = [entry["blob"] for entry in stored["texts"] if isinstance(entry, dict)]
    return names + (stored["images"] if images else [])


def unpack(column: str, blob: Callable[[str], bytes]) -> list[Call]:
    stored, texts, conversations, calls = json.loads(column), list[str](), list[list[Message]](), []
    for entry in stored["texts"]:
        if isinstance(entry, list):
            earlier, start, middle, end = texts[entry[0]], *entry[1:]
            entry = earlier[:start] + middle + earlier[len(earlier) - end :]
        texts.append(blob(entry["blob"]).decode(errors="surrogatepass") if isinstance(entry, dict) else entry)
    value = functools.cache(lambda number: json.loads(texts[number]))
    for facts in stored["calls"]:
        conversation: list[Message] = []
        for item in facts.pop("conversation"):
            if isinstance(item, int):
                conversation.append(message_from_json(value(item)))
            else:
                call, start, count = item
                conversation += conversations[call][start : start + count]
        conversations.append(conversation)
        messages, reply = (
            (conversation[:-1], conversation[-1]) if facts.pop("replied") else (conversation, None)
        )
        tools = tuple(value(facts.pop("tools"))) if "tools" in facts else ()
        calls.append(Call(messages=tuple(messages), reply=reply, tools=tools, **facts))
    return calls


class _Texts:
    """Distinct texts. One that differs from an earlier one in one place, as a scratchpad that grows or a prompt
    with a time stamp does, is stored as that difference."""

    def __init__(self) -> None:
        self.entries: list[Any] = []
        self.blobs: dict[str, bytes] = {}
        self._numbers: dict[str, int] = {}
        self._latest: deque[str] = deque(maxlen=_COMPARED)

    def add(self, text: str, *, shared: bool) -> int:
        if text not in self._numbers:
            self._numbers[text] = len(self.entries)
            self.entries.append(self._entry(text, shared) if len(text) > _LONG else text)
        return self._numbers[text]

    def _entry(self, text: str, shared: bool) -> Any:
        alike = (other for other in self._latest if other[:100] == text[:100] or other[-100:] == text[-100:])
        ends = {other: _common_ends(text, other) for other in alike}
        nearest = max(ends, key=lambda other: sum(ends[other]), default=None)
        self._latest.append(text)
        if nearest is not None and sum(ends[nearest]) >= _LONG:
            start, end = ends[nearest]
            return [self._numbers[nearest], start, text[start : len(text) - end], end]
        if not shared or len(text) < _BLOB_FROM:
            return text
        data = text.encode(errors="surrogatepass")
        self.blobs[name := content_hash(data)] = data
        return {"blob": name}


def _common_ends(one: str, other: str) -> tuple[int, int]:
    """How many characters the two share at their start, and how many more at their end."""
    shorter = min(len(one), len(other))
    start = bisect.bisect(range(1, shorter + 1), False, key=lambda n: not one.startswith(other[:n]))
    return start, bisect.bisect(
        range(1, shorter - start + 1), False, key=lambda n: not one.endswith(other[-n:])
    )


class _Conversations:
    """Lists of texts' numbers, each told in stretches of the earlier ones."""

    def __init__(self) -> None:
        self._all: list[list[int]] = []
        self._places: dict[int, tuple[int, int]] = {}
        """The latest conversation that holds each text, and its first place there."""

    def add(self, numbers: list[int]) -> list[Any]:
        items, at = list[Any](), 0
        while at < len(numbers):
            count = 1
            if place := self._places.get(numbers[at]):
                earlier = self._all[place[0]][place[1] :]
                while count < min(len(earlier), len(numbers) - at) and earlier[count] == numbers[at + count]:
                    count += 1
            items.append([*place, count] if place and count > 1 else numbers[at])
            at += count
        self._places |= {number: (len(self._all), at) for at, number in reversed(list(enumerate(numbers)))}
        self._all.append(numbers)
        return items
