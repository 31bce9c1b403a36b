"""The secrets that this process knows, and markers to store in their place.

A secret is a declared key, the value of a variable whose name says that it is one, or the password in a
variable's URL. A variable is in the environment or in a `.env` file. Its marker names the variable,
as in `[secret:DB_TOKEN]`, so that `unmask` can put it back.
`scrub` also finds secrets that nobody declared, and is far slower.
"""

import base64
import contextlib
import functools
import hashlib
import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from dotenv import dotenv_values

MARKER = re.compile(r"\[secret:([^\s:\]]+)(?::\d+)?\]")
"""The variable's name, then a number unless the marker stands for the variable's value as it is."""
KEY_SHAPE = re.compile(
    r"(?<![A-Za-z0-9])((?:gh[pousr]_|github_pat_|glpat-|gsk_|hf_|npm_|xox[abprs]-|c?sk-|AIza)"
    r"(?=[\w-]{0,60}[A-Za-z0-9]{16})[\w-]{20,})"
)
"""The keys of well-known services."""

_NEVER_A_SETTING = re.compile(r"SECRET|PASSW|PASSPHRASE|API_?KEY", re.I)
_RANDOM = re.compile(r"(?=[A-Za-z]{0,9}\d)[A-Za-z\d]{10}|[A-Za-z]{20}")
_SECRET_VARIABLE = re.compile(
    r"(?:TOKEN|SECRETS?|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|APIKEY|API_KEYS"
    r"|(?:^|_)(?:KEY|PASS|PAT|AUTH|DSN|WEBHOOK)|_PWD)(?:_|\d*$)",
    re.I,
)
_ABOUT_A_SECRET = re.compile(r"_(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|ENV|LIMIT|ENABLED)$", re.I)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_KEY_IN_A_LIST = re.compile(r"(?<![\w+/=.-])(?=[\w+/=.-]*\d)[\w+/=.-]{20,}")
_WORDS_OR_NUMBER = re.compile(r"[A-Za-z_ .-]{,15}|[\d.,_-]{,15}|\W*")
_SHORTEST_KEY = 8
_SHORTEST_PASSWORD = 6

_declared_values: set[str] = set()
_declared_variables: set[str] = set()
from_dotenv: set[tuple[str, str]] = set()
"""The name and value of each variable in the `.env` files that have been met."""
_found_by_shape: dict[str, str] = {}


def remember(values: Iterable[str] = (), variables: Iterable[str] = ()) -> None:
    """Treat these values, and those of these variables, as secrets from now on. Reads the environment again."""
    _declared_values.update(values)
    _declared_variables.update(variables)
    _markers.cache_clear()


def is_dotenv(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".env") or name.startswith(".env.")


def dotenv_settings(path: str) -> dict[str, str]:
    """The variables in a `.env` file. A named pipe is left for the app to read."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            return {name: value or "" for name, value in dotenv_values(path, interpolate=False).items()}
    return {}


def remember_dotenv(path: str) -> None:
    """Treat the secrets in a `.env` file as those of the environment, which they may never enter."""
    if new := dotenv_settings(path).items() - from_dotenv:
        from_dotenv.update(new)
        remember()


def without_credentials(settings: dict[str, str]) -> dict[str, str]:
    """The variables that may change an answer. `PROMPT_KEY=support_v2` is one, though it is named like a secret."""
    return {
        name: _URL_PASSWORD.sub("://", value)
        for name, value in settings.items()
        if not is_secret_variable(name)
        or not (name in _declared_variables or _NEVER_A_SETTING.search(name) or _RANDOM.search(value))
    }


def is_secret_variable(name: str) -> bool:
    return name in _declared_variables or bool(
        _SECRET_VARIABLE.search(name) and not _ABOUT_A_SECRET.search(name)
    )


def known_secrets() -> Iterator[tuple[str | None, str]]:
    """Each secret, after the name of the variable that holds it, if one does."""
    for name, value in [*sorted(os.environ.items()), *sorted(from_dotenv)]:
        if is_secret_variable(name):
            parts = [*value.splitlines(), *_KEY_IN_A_LIST.findall(value)]
            yield from ((name, part.strip()) for part in parts)
        for password in _URL_PASSWORD.findall(value):
            yield from ((name, password), (name, unquote(password)))
    yield from ((None, line.strip()) for value in sorted(_declared_values) for line in value.splitlines())


def spellings(secret: str) -> list[str]:
    """The secret as it is, then as `repr`, JSON, a URL, HTML or base64 would hold it."""
    raw = secret.encode(errors="replace")
    in_python = [repr(secret)[1:-1], repr(f'"{secret}')[2:-1], repr(raw)[2:-1]]
    in_json = [
        json.dumps(text, ensure_ascii=ascii)[1:-1] for text in (secret, *in_python) for ascii in (True, False)
    ]
    in_json += [json.dumps(in_json[0])[1:-1], in_json[0].replace("/", r"\/")]
    in_urls = [quote(raw, safe=""), quote(raw), quote_plus(raw)]
    in_urls.append(re.sub("%..", lambda escape: escape[0].lower(), in_urls[0]))
    encoded = base64.b64encode(raw).decode().rstrip("=")
    return list(dict.fromkeys([secret, *in_python, *in_json, *in_urls, html.escape(secret), encoded]))


def looks_like_a_key(value: str) -> bool:
    """False for what an honest answer might hold too, such as `yes`, `1024` or `postgres`."""
    return len(value) >= _SHORTEST_KEY and not _WORDS_OR_NUMBER.fullmatch(value)


def mask(text: str) -> str:
    """An answer or a setting, with a marker for each secret that looks like a key."""
    return _replaced(text, _markers(len(os.environ), passwords=False))


def mask_output(text: str) -> str:
    """A function's output, with a marker also for each key that only its shape gives away."""

    def marker(found: re.Match[str]) -> str:
        name = f"[secret:key-{hashlib.sha256(found[0].encode()).hexdigest()[:8]}]"
        _found_by_shape[name] = found[0]
        return name

    return KEY_SHAPE.sub(marker, mask(text))


def mask_message(text: str) -> str:
    """A message, with a marker for each key and also for each password that is a mere word."""
    return _replaced(text, _markers(len(os.environ), passwords=True))


def unmask(text: str) -> str:
    """What `mask` was given. A marker stays if its variable is not set in this process."""
    if "[secret:" not in text:
        return text
    secrets = {marker: secret for secret, marker in _markers(len(os.environ), passwords=False).items()}
    return MARKER.sub(lambda found: secrets.get(found[0]) or _found_by_shape.get(found[0], found[0]), text)


def in_each_text(change: Callable[[str], str], value: Any) -> Any:
    """A JSON value with every string in it changed, the names in its mappings too."""
    if isinstance(value, dict):
        return {in_each_text(change, name): in_each_text(change, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [in_each_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


@functools.lru_cache(maxsize=2)
def _markers(variables_set: int, *, passwords: bool) -> dict[str, str]:
    """The marker of each spelling. `variables_set` renews it when an app loads its `.env` file late."""
    spelt: dict[str | None, list[str]] = {}
    for name, secret in known_secrets():
        is_password = len(secret) >= _SHORTEST_PASSWORD and any(map(str.isalnum, secret))
        if looks_like_a_key(secret) or (passwords and is_password):
            spelt.setdefault(name, []).extend(spellings(secret))
    markers: dict[str, str] = {}
    for name, forms in spelt.items():
        for number, form in enumerate(forms):
            suffix = f":{number}" if number else ""
            markers.setdefault(form, f"[secret:{name}{suffix}]" if name else "[secret]")
    return markers


def _replaced(text: str, markers: dict[str, str]) -> str:
    if not (present := [form for form in markers if form in text]):
        return text
    patterns = (
        re.escape(form) if looks_like_a_key(form) else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
        for form in sorted(present, key=len, reverse=True)
    )
    return re.sub("|".join(patterns), lambda found: markers[found[0]], text)
