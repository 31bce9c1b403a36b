"""Secrets taken out of logs and source files, offline, with every line left at its number.

Kingfisher's rules know a token by its shape; only its scanner is used, never its validators. The rules here
add what has no shape: values known by their name or place, and those in this process's environment.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from twoclocks import masking
from twoclocks.text import excerpt

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

MASK = "[REDACTED]"
KEY_BLOCK_CHARS = 32_768

Span = tuple[int, int]

_UNSEEN = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f\x9b\u200b](?:(?<=\x1b)(?:\[[0-?]*[ -/]*[@-~]"
    r"|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-B]|[=>78M])|(?<=\x9b)[0-?]*[ -/]*[@-~])?"
)
_KEY_EDGE = re.compile(r"(BEGIN|END)[ A-Z0-9]{0,30} PRIVATE KEY(?: BLOCK)? ?-{4,5}")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{40,}={0,2}")

_PASSWORD = (
    r"pass(?:word|wd|phrase)|(?<=[_.-])pass|(?<=[_.;-])pwd|secret(?:[_-]?key(?:_base)?)?"
    r"|(?:api|access|account|private|auth|signing|encryption|master|license)[_-]?key"
)
_VALUE = r"""(?:\\?(?P<mark>["'])(?P<quoted>(?:\\[^"'\n]|(?!\\?(?P=mark)(?!\w))[^\n]){1,4000})"""
_NAMED = re.compile(
    rf"(?P<name>(?P<password>{_PASSWORD})|token|credentials?|(?-i:_KEY|_PAT)|_auth)"
    rf"""\\?["']?\]?(?P<sign>[ \t]{{0,40}}(?:=>|:=|[:=](?![:=]))[ \t]{{0,40}})"""
    rf"""{_VALUE}|(?P<bare>(?:[^\s"'`]|(?<=\w{{3}})["'](?=\w)){{1,4000}}))(?=(?P<prose> [a-z`])?)""",
    re.I,
)
_VARIABLE = r"[A-Z0-9_]{0,60}(?:PASSWORD|SECRET|TOKEN|_KEY)"
_IN_CODE = rf"(?:{_PASSWORD}|_token|(?-i:TOKEN|_KEY|Token))"
_PLACED = [
    re.compile(pattern, re.I)
    for pattern in (
        r"://[^\s/:@\"']{0,200}:(?!\d+[/?\"',])([^\s\"']{1,500})@(?=[\w\[])",
        r"://([\w-]{20,500})@",
        r"[?&](?:sig|key|x-amz-signature|x-goog-signature|signature)=([\w%+/=.~-]{12,})",
        r"authorization\\?[\"']?\]?[ \t]?[:=,][ \t]*\\?[\"']?"
        r"(?:bearer|basic|token|bot)[ \t]+([\w+/=.~:-]{4,})",
        r"(?:authorization[\"']?: *[\"']?|bearer +)(?=[\w+/=.~-]{0,60}\d)([\w+/=.~-]{16,})",
        r";(?:password|pwd)=([^;\r\n\"]{1,200});",
        # Settings as CI runners, Dockerfiles and Kubernetes list them.
        rf"(?m-i:(?:^ *{_VARIABLE}: +|\bENV {_VARIABLE} +|name: {_VARIABLE}\s+value: +)"
        r"(?!\w+(?:\[| = | \|)|(?:str|string|int|bytes)\b)([^\r\n]+))",
        # A longer name, as in DB_PASSWORD_PROD, may hold a mere setting, so its value must look random.
        rf"(?:{_PASSWORD}|token)(?:\d{{1,3}}|(?:_(?!(?:file|path|dir|ur[il]|name|type|id|env)\b)[a-z\d]{{1,20}}){{1,3}})"
        r"[\"']? ?[:=] ?[\"']?(?=[^\s\"']{0,60}\d)(?=[^\s\"']{0,60}[a-z])([^\s\"'(\[]{8,4000})(?![^\s\"'])",
        # Test runners print "PASS: name" too, so only the lower-case key counts.
        r"(?m:^[ \t]*(?-i:pass): +[\"']?(?!\d+\b)([^\s\"']{4,4000})[\"']?[ \t\r]*$)",
        rf"(?:{_PASSWORD})\t+(?=[^\s]{{0,60}}[\d_!#$%&*+/-])(\S{{6,4000}})",
        # Literals in source code: after a type, a bracket or a prefix, and as a variable's default.
        rf"{_IN_CODE}(?:: ?[\w.&|\[\] ]{{1,40}}= ?| ?= ?(?:\(\s{{0,40}}|(?=[bru]{{1,2}}[\"']|\"\"\"|\'\'\')))"
        r"[bru]{0,2}[\"']{1,3}([^\"'\n]{4,4000})",
        rf"(?:environ\.\w+|env|ENV\.fetch)\([\"']\w{{0,60}}{_IN_CODE}[\"'], ?(?:default=)?[\"']([^\"'\n]{{4,4000}})",
        r"\bauth ?= ?\w{0,20}\([\"'][^\"'\n]{0,100}[\"'], ?[\"']([^\"'\n]+)",
        rf"(?:{_PASSWORD}|token): [|>]-?\r?\n +([^\r\n]+)",
        r"(?:(?:with|encrypted|login) password|identified by) '([^'\n]+)'",
        r"(?:-(?:store|key)pass +|redis-cli\b[^\n]{0,200}? -a +|sonar\.login=|\b(?-i:PASS)=(?!\d+\b))"
        r"[\"']?([^\s\"']{4,})",
        r"cookie: *([\w.-]+=[^\r\n]+)",
        r"--[\w-]{0,30}(?:password|passphrase|token|secret|api-?key) +"
        r"(?!(?:is|or|and|to|must|was|flag|option|argument|requires|via) )"
        r"(\"[^\"\n]+\"|'[^'\n]+'|[^\s-]\S{3,})",
        r"(?:curl [^\n]{0,300}?(?:-u|--user)[ =]?[\"']?[^\s:]{0,100}:|(?:login|sshpass)\b[^\n]{0,200}? -p +"
        r"|mysql\w* [^\n]{0,200}?(?<= )(?-i:-p))(\"[^\"\n]+\"|'[^'\n]+'|[^\s\"']+)",
        r"(?:::add-mask::|<password>|\blogin \S{1,100} password )([^\s<]+)",
        r"(?-i:\b((?:AKIA|ASIA)[A-Z0-9]{16})\b)",
        r"(?-i:(?:AKIA|ASIA)[A-Z0-9]{16}[\s\S]{0,200}?[^\w+/](?![0-9a-f]{40})([A-Za-z0-9+/]{40})(?![\w+/]))",
        # The rule set passes over a token whose length, checksum or entropy is off, as when it is cut short.
        rf"(?-i:{masking.KEY_SHAPE.pattern})",
    )
]
_ADDRESS = re.compile(
    r"(?<!\w)(?!git@)\w(?:[\w.+-]|(?<=\w)'|%2B){0,63}(?:@|%40|\\u0040|&#64;)(?!\dx\.|v?\d+\.\d)"
    r"(?:[\w-]{1,63}\.){1,8}(?!(?:service|socket|timer|js|tgz)\b)[^\W\d_]{2,24}(?!\w)"
)
_STAND_IN = re.compile(r"\W*|\$\{?[A-Za-z_]+\}?|\$[({].*|\{.*\}|<.*>|%\w+%|[~^]?\d+\.\d+\.\d+|\[REDACTED\]?")
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[<].*|[(\[{].*|[A-Za-z_]+(\.[A-Za-z_]+)+\W*|[a-z_]*(pass|secret|token|key|pwd)[a-z_]*[,;)]*"
    r"|(none|null|nil|true|false|undefined|&?str|string|secretstr|bytes|int|bool|any|required"
    r"|read|write|passed|failed|error|ok)\W*",
    re.I,
)


def describe_error(error: BaseException, width: int = 1000) -> str:
    """An exception from the user's code as one line, with its secrets taken out before it is cut to `width`."""
    masking.remember()  # The code may have changed a variable.
    return excerpt(without_secrets(f"{type(error).__name__}: {error}", KEY_BLOCK_CHARS), width)


def without_secrets(text: str, most_chars: int | None = None) -> str:
    """What the user's code has said, with a mask for each secret that is known or that its place gives away."""
    text = masking.mask_message(without_colour(text))[:most_chars]
    return _masked(text, list(_placed(text)))


def scrub_text(text: str, known: Iterable[str] = ()) -> str:
    """`text` with a mask in place of each secret, and of each value in `known`. Colour codes are dropped."""
    text = without_private_keys(without_colour(text))
    return _masked(text, [*_scanned(text), *_named(text), *_placed(text), *_literal(text, known)])


def without_addresses(text: str) -> str:
    """Mask e-mail addresses. A package's version, an image's scale and a git remote only look like one."""
    return _ADDRESS.sub(MASK, text)


def without_colour(text: str) -> str:
    """Drop terminal codes and other unseen characters, which could split a secret in two."""
    return _UNSEEN.sub("", text)


def without_private_keys(text: str) -> str:
    """Mask each private-key block. Of one that has lost an edge, mask what looks like its body."""
    if "PRIVATE KEY" not in text:
        return text
    edges = list(_KEY_EDGE.finditer(text))
    starts = [0, *(edge.end() for edge in edges)]
    ends = [*(edge.start() for edge in edges), len(text)]
    kinds = ["", *(edge[1] for edge in edges), ""]
    spans: list[Span] = []
    for start, end, before, after in zip(starts, ends, kinds, kinds[1:], strict=False):
        if (before, after) == ("BEGIN", "END") and end - start < KEY_BLOCK_CHARS:
            if re.search(r"[A-Za-z0-9+/]{16}|\n[A-Za-z0-9+/=]+\r?\n", text[start:end]):
                spans.append((start, start + len(text[start:end].rstrip("-"))))
            continue
        if before == "BEGIN":
            spans += (run.span() for run in _BASE64.finditer(text, start, min(end, start + KEY_BLOCK_CHARS)))
        if after == "END":
            runs = [run.span() for run in _BASE64.finditer(text, max(start, end - KEY_BLOCK_CHARS), end)]
            spans += runs
            if runs and end - runs[-1][1] < 200:
                spans.append((runs[-1][1], end))
    return _masked(text, spans)


@functools.cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(confidence="low"))


def _scanned(text: str) -> Iterator[Span]:
    # One byte for each character keeps the scanner's offsets true for `text`. Many rules want a space after
    # the token, so a second scan sees punctuation as spaces.
    data = text.encode("ascii", "replace")
    for view in (data, re.sub(rb"[^\w\s.+=-]|\.(?!\w)", b" ", data)):
        for finding in _scanner().scan(view):
            # Key blocks are masked already, and that rule also takes the lines after a mere mention of one.
            if finding.visible and (finding.is_base64_encoded or "PRIVATE KEY" not in finding.secret):
                place = finding.to_dict()["location"]
                yield place["start_offset"], place["end_offset"]


def _named(text: str) -> Iterator[Span]:
    """Values given to a name such as `password`, unless they read as code or as a sentence."""
    position = 0
    while found := _NAMED.search(text, position):
        part = "quoted" if found["quoted"] else "bare"
        value, position = found[part], found.end("sign")
        setting = found["name"].isupper() and found["sign"] == "="
        worded = re.fullmatch(r"[A-Za-z_]{1,19}[.,;:)]*|\W*[\w.]{0,5}\W*", value)
        if _STAND_IN.fullmatch(value):
            continue
        if part == "quoted":
            secret = setting or found["password"] or not worded
        elif setting:
            secret = not re.fullmatch(r"[\w.]+[(\[]|true|false|None", value)
        elif _CODE.fullmatch(value) and (found["sign"] != "=" or value[-1] in ",()[]{}"):
            secret = False
        else:
            secret = not worded or (
                found["password"] and found["sign"] != " = " and (found["sign"] == "=" or not found["prose"])
            )
        if secret:
            yield found.span(part)
            position = found.end(part)


def _placed(text: str) -> Iterator[Span]:
    for pattern in _PLACED:
        yield from (found.span(1) for found in pattern.finditer(text) if not _STAND_IN.fullmatch(found[1]))


def _literal(text: str, known: Iterable[str]) -> Iterator[Span]:
    """Each known secret, and each line of the values in `known`, in all its spellings."""
    values = {secret for _, secret in masking.known_secrets()}
    for value in values | {line.strip() for whole in known for line in whole.splitlines()}:
        if len(value) < 4 or re.fullmatch(r"true|false|none|null|\W+", value, re.I):
            continue
        for form in masking.spellings(value):
            pattern = re.escape(form) if len(form) >= 8 else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            yield from (found.span() for found in re.finditer(pattern, text))


def _masked(text: str, spans: list[Span]) -> str:
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    parts: list[str] = []
    done = 0
    for start, end in merged:
        parts += text[done:start], re.sub(r"[^\r\n]+", MASK, text[start:end])
        done = end
    return "".join(parts) + text[done:]
