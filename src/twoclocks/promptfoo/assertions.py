"""promptfoo's assertions as a row's checks, which pass the same outputs."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import regex

from twoclocks.errors import BadInput
from twoclocks.promptfoo import files
from twoclocks.promptfoo.findings import Findings, NotConvertible
from twoclocks.promptfoo.javascript import Check, expression_checks, pattern_check
from twoclocks.promptfoo.nunjucks import js_json, js_text, rendered
from twoclocks.scoring.checks import scorer_of
from twoclocks.scoring.text_check import TextCheck

_DRAFT = "http://json-schema.org/draft-07/schema#"
_LIST_ITEM = re.compile(r'[\s,]*+(?:"((?:[^"\\]|\\.|"")*+)"\s*+(?=,|\Z)|([^",][^,]*+))', re.DOTALL)
_FACTUALITY = (
    "The answer passes unless it disagrees with this reference on a fact. It may say more, or less.\n\n{}"
)
_RUBRICS = {
    "llm-rubric": "{}",
    "model-graded-closedqa": "The answer passes if it meets this criterion: {}",
    "factuality": _FACTUALITY,
    "model-graded-factuality": _FACTUALITY,
}
_CHANGE_THE_RESULT = ("transform", "contextTransform", "rubricPrompt", "normalizeUnicode")


def unconverted(what: object) -> Check:
    """The check that makes its row an error, so that the row can never count as a pass."""
    return {"type": "unconverted", "what": str(what)}


@dataclass
class Assertions:
    """Converts the assertions of one case. `graders` collects the provider that each judge asks for."""

    variables: dict[str, Any]
    options: dict[str, Any]
    folder: Path
    where: str
    findings: Findings
    graders: list[Any] = field(default_factory=list)

    def checks(self, assertions: Any, scores_count: bool) -> list[Check]:
        """`scores_count` says that a threshold goes by the assertions' scores, not by their passes."""
        return [self._check(one, scores_count) for one in files.as_list(assertions)]

    def _check(self, assertion: Any, scores_count: bool) -> Check:
        given = assertion if isinstance(assertion, dict) else {}
        weight = {"weight": given["weight"]} if given.get("weight") not in (None, 1) else {}
        if given.get("type") == "assert-set":
            threshold = {"threshold": given["threshold"]} if given.get("threshold") is not None else {}
            inner = self.checks(given.get("assert"), scores_count or bool(threshold))
            return {"type": "group", "checks": inner, **threshold, **weight}
        self.findings.checks += 1
        try:
            check = self._converted(given, scores_count)
        except (NotConvertible, BadInput) as why:
            self.findings.left_out(self.where, why)
            return unconverted(why)
        self.findings.converted_checks += 1
        self.findings.unused(self.where, given, ("type", "value", "threshold", "weight", "provider"))
        return check | weight

    def _converted(self, assertion: dict[str, Any], scores_count: bool) -> Check:
        if not isinstance(written := assertion.get("type"), str):
            raise NotConvertible("an assertion has no `type`")
        if key := next((key for key in _CHANGE_THE_RESULT if assertion.get(key)), None):
            raise NotConvertible(f"an assertion has `{key}`")
        kind, negated = written.removeprefix("not-"), written.startswith("not-")
        if kind in _RUBRICS and not negated:
            return self._judge(kind, assertion, scores_count)
        if kind == "javascript" and not negated and assertion.get("threshold") is None:
            checks, one_is_enough = expression_checks(js_text(self._value(assertion)))
            if len(checks) > 1 and scores_count:
                raise NotConvertible("`javascript` joins several tests under a threshold")
            checks = [_as_it_stands(check) for check in checks]
            threshold = {"threshold": 0.5 / len(checks)} if one_is_enough else {}
            return {"type": "group", "checks": checks, **threshold} if checks[1:] else checks[0]
        if kind in ("javascript", "python", "ruby"):
            raise NotConvertible(f"`{kind}` is code, which is not run")
        if kind in ("latency", "cost") and not negated:
            if not isinstance(most := assertion.get("threshold"), int | float):
                raise NotConvertible(f"`{kind}` has no threshold")
            limit = {"type": "dollars", "max": most} if kind == "cost" else {"type": kind, "max": most / 1000}
            return _as_it_stands(limit)
        if (check := self._text_check(kind, assertion)) is None or written == "not-contains-json":
            raise NotConvertible(f"`{written}` has no equal here")
        return _as_it_stands(check | ({"negate": True} if negated else {}))

    def _text_check(self, kind: str, assertion: dict[str, Any]) -> Check | None:
        if contains := re.fullmatch("(i?)contains(?:-(any|all))?", kind):
            value = self._value(assertion)
            if contains[2]:
                items = comma_separated(value) if isinstance(value, str) else value
                value = [js_text(item) for item in files.as_list(items)]
            if (
                (not value and value != 0)
                or "" in files.as_list(value)
                or (isinstance(value, list | dict) and not contains[2])
            ):
                raise NotConvertible(f"`{kind}` has an empty value, or one of the wrong kind")
            check = {"type": "contains", "value": value if contains[2] else js_text(value), "literal": True}
            return (
                check
                | {"case_sensitive": not contains[1]}
                | ({"match": "all"} if contains[2] == "all" else {})
            )
        match kind:
            case "equals" if isinstance(value := self._value(assertion), list | dict):
                return {"type": "json", "strict": True, "value": js_json(value)}
            case "equals":
                return {
                    "type": "exact",
                    "value": self._text(assertion),
                    "literal": True,
                    "case_sensitive": True,
                }
            case "starts-with" | "regex" if not self._text(assertion):
                raise NotConvertible(f"`{kind}` has an empty value")
            case "starts-with":
                return {"type": "regex", "pattern": rf"\A{regex.escape(self._text(assertion))}", "value": []}
            case "regex":
                return pattern_check(self._text(assertion))
            case "is-json":
                return {"type": "json", "strict": True, **self._schema(assertion)}
            case "contains-json":
                self.findings.note(
                    self.where, "`contains-json` needs valid JSON here; promptfoo also takes YAML"
                )
                return {"type": "json", "any_object": True, **self._schema(assertion)}
            case "word-count":
                value = self._value(assertion)
                limits = value if isinstance(value, dict) else {"min": value, "max": value}
                return {"type": "length", "unit": "words"} | {
                    k: limits[k] for k in ("min", "max") if k in limits
                }
        return None

    def _judge(self, kind: str, assertion: dict[str, Any], scores_count: bool) -> Check:
        if own := next((key for key in ("rubricPrompt", "factuality") if self.options.get(key)), None):
            raise NotConvertible(f"`{kind}` has its own `{own}`")
        if not (isinstance(rubric := self._value(assertion), str) and rubric.strip()):
            raise NotConvertible(f"`{kind}` has no text to grade by")
        check: Check = {"type": "judge", "rubric": _RUBRICS[kind].format(rubric)}
        if kind == "llm-rubric":
            check["question"] = False
            if (threshold := assertion.get("threshold")) is not None or scores_count:
                if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
                    raise NotConvertible("`llm-rubric` has a threshold outside 0 to 1")
                check |= {"scale": [0, 1], "threshold": 0.5 if threshold is None else threshold}
        self.graders.append(assertion.get("provider") or self.options.get("provider"))
        self.findings.note(
            self.where, "model-graded checks use twoclocks' judge prompt, so a grade may differ"
        )
        return check

    def _value(self, assertion: dict[str, Any]) -> Any:
        value = assertion.get("value")
        return [self._filled(item) for item in value] if isinstance(value, list) else self._filled(value)

    def _filled(self, value: Any) -> Any:
        if not files.is_reference(value):
            return rendered(value, self.variables) if isinstance(value, str) else value
        path = files.one_file(value, self.folder)
        return files.file_data(path) if path.suffix in files.DATA_FILES else files.file_text(path).strip()

    def _text(self, assertion: dict[str, Any]) -> str:
        if (value := self._value(assertion)) is None or isinstance(value, list | dict):
            raise NotConvertible(f"`{assertion['type']}` has no text as its value")
        return js_text(value)

    def _schema(self, assertion: dict[str, Any]) -> Check:
        if not (value := self._value(assertion)):
            return {}
        schema = files.as_mapping(
            files.parsed(value, "A schema") if isinstance(value, str) else value, "a schema"
        )
        if found := re.search(r'"(format)":"|"(nullable)":true', js_json(schema)):
            raise NotConvertible(f"a JSON schema has `{found[1] or found[2]}`, which is not checked here")
        return {"schema": {"$schema": _DRAFT} | schema}


def _as_it_stands(check: Check) -> Check:
    """promptfoo grades an empty or cut-off reply like any other. Raises `BadInput` if the check is not valid."""
    scorer = scorer_of(check, f"the {check['type']} check")
    absence = isinstance(scorer, TextCheck) and scorer.checks_an_absence
    return check | ({"allow_incomplete": True} if absence else {})


def comma_separated(text: str) -> list[str]:
    """The items of `a, "b, c"`."""
    items, position = [], 0
    while item := _LIST_ITEM.match(text, position):
        items.append(item[2].strip() if item[2] else re.sub(r'\\(["\\])|"(")', r"\1\2", item[1]))
        position = item.end()
    if text[position:].replace(",", "").strip():
        raise NotConvertible("a list of values has a quote out of place")
    return items
