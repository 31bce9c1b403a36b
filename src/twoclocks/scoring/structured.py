"""JSON in an output, checked against a schema and the expected value."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import regex
from pydantic import ConfigDict, Field, JsonValue, field_validator

from twoclocks.cases.case import Case
from twoclocks.cases.values import plain, to_json
from twoclocks.errors import BadInput
from twoclocks.scoring.base import Ask, Score, Scorer
from twoclocks.scoring.matching import PATTERN_TIMEOUT_S, compared, kept
from twoclocks.text import excerpt
from twoclocks.usercode import on_own_thread

_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[\[\]{}]')
_OPENING = re.compile(r"[\[{]")


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_not_json)


def parse_json(text: str) -> list[Any]:
    """The value that `text` spells, as a list of one, or else an empty list."""
    try:
        return [plain(_DECODER.decode(text))]
    except (ValueError, RecursionError):
        return []


def find_json(output: str) -> list[Any]:
    """The whole output, or its last code block that is JSON, or its longest object or array.

    A part of a broken value is never taken, and each character is parsed at most three times.
    """
    if whole := parse_json(output.strip()):
        return whole
    for block in reversed(output.split("```")[1::2]):
        if found := parse_json(block.removeprefix("json").strip()):
            return found
    spans = sorted(reversed(list(_bracketed(output))), key=len, reverse=True)
    return next(filter(None, map(parse_json, islice(spans, 100))), [])


def _bracketed(text: str) -> Iterator[str]:
    position = 0
    while opening := _OPENING.search(text, position):
        depth = 0
        for token in _TOKEN.finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                position = token.end()
                yield text[opening.start() : position]
                break
        else:
            return


def _canonical(value: Any) -> Any:
    """Equal for equal JSON values: key order and `1.0` do not matter, and `true` is not `1`."""
    if isinstance(value, dict):
        return frozenset((key, _canonical(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_canonical, value))
    return (bool, value) if isinstance(value, bool) else value


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not regex.search(pattern, instance, concurrent=True, timeout=PATTERN_TIMEOUT_S):
        yield ValidationError(f"{excerpt(instance, 60)!r} does not match {pattern!r}")


def _unique(validator: Any, wanted: bool, instance: Any, schema: Any) -> Iterator[Exception]:
    """The library compares every pair of objects, which takes quadratic time."""
    from jsonschema import ValidationError

    if wanted and isinstance(instance, list) and len(set(map(_canonical, instance))) < len(instance):
        yield ValidationError("an item is repeated")


def _check_keywords(part: Any) -> None:
    if isinstance(part, dict):
        if isinstance(ref := part.get("$ref"), str) and not ref.startswith("#"):
            raise ValueError("a `$ref` is never fetched; put its schema under `$defs`")
        if "patternProperties" in part:
            raise ValueError("`patternProperties` cannot be timed out; use `propertyNames` with a `pattern`")
    for item in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        _check_keywords(item)


class Json(Scorer):
    """Passes JSON that fits `schema`, if there is one, and equals an expected value, if there is one."""

    model_config = ConfigDict(serialize_by_alias=True)

    type: Literal["json"] = "json"
    shape: dict[str, JsonValue] | None = Field(default=None, alias="schema")

    @field_validator("shape")
    @classmethod
    def _valid_schema(cls, shape: dict[str, Any] | None) -> dict[str, Any] | None:
        from jsonschema import SchemaError, validators

        if shape is None:
            return None
        _check_keywords(shape := plain(shape))
        try:
            validators.validator_for({"$schema": str(shape.get("$schema"))}, _latest()).check_schema(shape)
        except SchemaError as error:
            raise ValueError(f"this is not a JSON Schema: {excerpt(error.message)}") from None
        return shape

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import validators
        from referencing import Registry

        shape = dict(self.shape or {})
        # With `$schema` left in, a `$ref` to the root would go back to the library's own keywords.
        draft = validators.validator_for({"$schema": str(shape.pop("$schema", None))}, _latest())
        extend: Any = validators.extend
        return extend(draft, {"pattern": _pattern, "uniqueItems": _unique})(shape, registry=Registry())

    def check(self, case: Case) -> None:
        if len(case.expected) == 1 and not parse_json(case.expected[0]) and case.expected[0].lstrip()[0] in "[{":
            raise BadInput(f"{case.where}: the expected value is not valid JSON. Correct it.")

    async def score(self, case: Case, output: str, ask: Ask) -> Score:
        if not (found := find_json(output)):
            return Score(False, "no valid JSON in the output")
        value, extracted = found[0], kept(to_json(found[0]))
        if self.shape and (error := await on_own_thread(next, self._validator.iter_errors(value), None)):
            return Score(False, excerpt(f"{error.json_path}: {error.message}"), extracted)
        if not case.expected:
            return Score(True, "fits the schema" if self.shape else "valid JSON", extracted)
        readings = [[*map(_canonical, parse_json(answer)), answer] for answer in case.expected]
        # The case file's list may be the answer itself, and not a list of accepted ones.
        whole = isinstance(value, list) and len(value) == len(readings)
        passed = whole and all(_canonical(item) in one for item, one in zip(value, readings, strict=True))
        return compared(passed or any(_canonical(value) in one for one in readings), extracted, case)


def _latest() -> Any:
    from jsonschema import Draft202012Validator

    return Draft202012Validator
