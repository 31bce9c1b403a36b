"""Checking settings against their model, with messages that say where each fault is and how to mend it."""

import difflib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from twoclocks.errors import BadInput
from twoclocks.text import excerpt

M = TypeVar("M", bound=BaseModel)
Place = tuple[str | int, ...]
"""The keys and indices that lead to a setting."""
_MAX_ERRORS_SHOWN = 5


def validated(model: type[M], data: Any, origin: str | Callable[[Place], str]) -> M:
    """`data` as a `model`. `origin` begins each message: a text, or a function of the fault's place."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors(include_url=False, include_input=False)
    # A misspelt key also makes the right one missing, so it is told first.
    errors.sort(key=lambda error: error["type"] != "extra_forbidden")
    problems: dict[Place, list[str]] = {}
    for error in errors:
        place, holder = locate(data, error["loc"])
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if error["type"] == "extra_forbidden":
            problem = f"unknown setting. {_advice(model, place, holder)}"
        elif error["type"] == "missing":
            place, problem = (*place, error["loc"][-1]), "this setting is missing. Add it"
        elif place == error["loc"] and place and holder[place[-1]] is None:
            problem = "this setting has no value. Give it one, or delete it"
        elif error["type"] in ("model_type", "dict_type"):
            problem = "should be a mapping, written as `key: value`"
        elif error["type"] == "int_parsing":
            problem = "should be a whole number, in digits"
        elif error["type"] == "string_type":
            problem = "should be text. Put it in quotes"
        problems.setdefault(place, []).append(problem)
    told = []
    for place, found in list(problems.items())[:_MAX_ERRORS_SHOWN]:
        parts = [origin(place) if callable(origin) else origin, excerpt(".".join(map(str, place)), 120)]
        message = ": ".join(filter(None, [*parts, excerpt(", or ".join(dict.fromkeys(found)), 600)]))
        told.append(message if message.endswith(("?", ".")) else f"{message}.")
    raise BadInput("\n".join(told))


def locate(data: Any, location: Place) -> tuple[Place, Any]:
    """The parts of pydantic's location that the user wrote, and the mapping that holds the last."""
    place: Place = ()
    holder = data
    for part in location:
        if part in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()):
            place, holder, data = (*place, part), data, data[part]
    return place, holder


def _advice(model: type[BaseModel], place: Place, holder: Any) -> str:
    """A model's `homes` say where the keys belong that users put in the wrong place."""
    key, known = str(place[-1]).lower(), _known_keys(model, place[:-1], holder)
    if key not in known and (home := getattr(model, "homes", {}).get(key)):
        return f"Give it {home}"
    close = difflib.get_close_matches(key, known, 1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(known)}"


def _known_keys(model: type[BaseModel], place: Place, holder: Any) -> list[str]:
    models = [model]
    for part in place:
        fields = [one.model_fields[str(part)] for one in models if part in one.model_fields]
        models = [found for field in fields for found in _models(field.annotation)] or models
    kind = holder.get("type") if isinstance(holder, dict) else None
    typed = [one for one in models if kind and getattr(one.model_fields.get("type"), "default", None) == kind]
    named = (field.alias or name for one in typed or models for name, field in _written(one))
    return list(dict.fromkeys(named))


def _written(model: type[BaseModel]) -> list[tuple[str, Any]]:
    return [(name, field) for name, field in model.model_fields.items() if not field.exclude]


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        inner: Any = annotation.__subclasses__()
    else:
        inner = get_args(annotation)
    for one in inner:
        yield from _models(one)
