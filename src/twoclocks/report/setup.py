"""What a sweep tested, for a reader who has not seen its file: the variants, how they differ, and the scorers."""

import shlex
from dataclasses import dataclass
from typing import Any

from twoclocks.cases.values import as_text
from twoclocks.masking import mask_message
from twoclocks.report.units import page_text
from twoclocks.results.differences import NOT_SENT, scorer_settings, variant_settings
from twoclocks.text import excerpt

LONGEST_SETTING = 20_000
_KINDS = ("function", "command", "http", "column", "model")
_PROMPTS = {"prompt", "system", "messages", "turns", "tools"}
_HIDDEN = {*NOT_SENT, "headers", "id", "cap_field", "query", "folder"}
_ENDPOINT_NAMES = ("url", "provider", "block")
Texts = dict[str, str]


@dataclass(frozen=True)
class Setup:
    """Settings as text, by name. Each of the `variants` has only those that are not `shared` by all."""

    subjects: dict[str, str]
    shared: Texts
    variants: dict[str, Texts]
    scorers: dict[str, Texts]

    @property
    def differing(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.variants.values() for name in own))


def read_setup(plan: dict[str, Any]) -> Setup:
    variants = {name: _of_variant(settings) for name, settings in variant_settings(plan).items()}
    first, *others = variants.values()
    shared = {name: text for name, text in first.items() if all(own.get(name) == text for own in others)}
    return Setup(
        {variant: _subject(own) for variant, own in variants.items()},
        shared,
        {
            variant: {n: text for n, text in own.items() if n not in shared}
            for variant, own in variants.items()
        },
        {name: _texts(scorer["settings"]) for name, scorer in scorer_settings(plan).items()},
    )


def _subject(settings: Texts) -> str:
    """The model or app, in a few words."""
    return excerpt(next((settings[kind] for kind in _KINDS if kind in settings), ""), 120)


def _of_variant(settings: dict[str, Any]) -> Texts:
    """Without the sweep's own settings that a variant of this kind does not use."""
    kind = next((kind for kind in _KINDS if settings.get(kind)), "model")
    unused = set() if kind == "model" else _PROMPTS
    unused = unused | ({"endpoint", "params"} if kind in ("http", "column") else set())
    used = {name: value for name, value in settings.items() if name not in unused}
    return _texts({kind: used.get(kind)} | used)


def _texts(settings: dict[str, Any]) -> Texts:
    texts: Texts = {}
    for name, value in settings.items():
        match name, value:
            case (_, None) | (_, []):
                continue
            case "params", dict():
                texts |= {key: as_text(one) for key, one in value.items() if one is not None}
            case "endpoint", dict():
                texts[name] = next(filter(None, map(value.get, _ENDPOINT_NAMES)), "")
            case "command", list():
                texts[name] = shlex.join(value)
            case "messages", list():
                texts[name] = "\n".join(f"{one.get('role')}: {as_text(one.get('content'))}" for one in value)
            case "function" | "http", dict():
                main = "ref" if name == "function" else "url"
                texts[name] = as_text(value.get(main))
                others = {key: one for key, one in value.items() if key != main and key not in _HIDDEN}
                texts |= {f"{name}.{key}": text for key, text in _texts(others).items()}
            case _ if value != {}:
                texts[name] = as_text(value)
    return {name: page_text(mask_message(text), LONGEST_SETTING) for name, text in texts.items()}
