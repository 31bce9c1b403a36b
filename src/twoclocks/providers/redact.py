"""Take an API key out of a reply, however the endpoint spelt it back."""

import functools
import re

from twoclocks.providers.exchange import Reply

HIDDEN = "[key]"
_MIN_PIECE_CHARS = 8
_WORD = re.compile(r"[\w+/=-]{8,}")
_MASKED = re.compile(r"(?<![\w-])([\w-]*+)(?:\*{2,}+|\.{3,}+|[…•]++)([\w-]*+)")


def redact(reply: Reply, key: str) -> None:
    """Hide the key in a reply. A placeholder such as `none` is an everyday word, so an answer keeps it."""
    if len(key) >= 16 or (len(key) >= 8 and re.search(r"\d", key) and re.search(r"[A-Za-z]", key)):
        reply.text, reply.thinking = _from_answer(reply.text, key), _from_answer(reply.thinking, key)
        reply.body = _from_answer(reply.body, key)
        reply.served_model = reply.served_model and _from_answer(reply.served_model, key)
        reply.content_type = _from_answer(reply.content_type, key)
    if reply.message:
        reply.message = _from_message(reply.message, key)
    if reply.body and reply.status != 200:
        reply.body = _from_message(reply.body, key)


@functools.lru_cache(maxsize=64)
def _spellings(key: str) -> re.Pattern[str]:
    """The key as it is, or with any character escaped for JSON, a URL or HTML."""
    escaped = (
        rf"(?:{re.escape(char)}|\\{{1,4}}{re.escape(char)}|(?i:\\{{1,4}}u00{ord(char):x}|%{ord(char):x}"
        rf"|&#x{ord(char):x};|&#{ord(char)};))"
        for char in key
    )
    whole = "".join(escaped)
    return re.compile(whole if len(key) >= _MIN_PIECE_CHARS else rf"(?<![\w-]){whole}(?![\w-])")


def _from_answer(text: str, key: str) -> str:
    text = text.replace(key, HIDDEN)
    if "\\" in text or "%" in text or "&#" in text:
        text = _spellings(key).sub(HIDDEN, text)
    return _unmasked(text, key, least_each_end=2) if key[:2] in text else text


def _from_message(text: str, key: str) -> str:
    """A message without the key, or any piece of it that is no plain word, since it may be cut short."""
    pieces = {key[at : at + _MIN_PIECE_CHARS] for at in range(len(key) - _MIN_PIECE_CHARS + 1)}
    pieces = {piece for piece in pieces if not re.fullmatch("[a-z-]+", piece)}

    def hide(word: re.Match[str]) -> str:
        return HIDDEN if any(piece in word[0] for piece in pieces) else word[0]

    return _WORD.sub(hide, _unmasked(_spellings(key).sub(HIDDEN, text), key, least_each_end=0))


def _unmasked(text: str, key: str, least_each_end: int) -> str:
    """The text without echoes like `sk-ab***wxyz`, which give away the key's two ends."""

    def hide(found: re.Match[str]) -> str:
        head, tail = found.groups()
        enough = min(len(head), len(tail)) >= least_each_end and len(head + tail) >= 4
        return HIDDEN if enough and key.startswith(head) and key.endswith(tail) else found[0]

    return _MASKED.sub(hide, text)
