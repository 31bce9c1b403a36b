"""The rows as a case file, with templates that make a sweep send what promptfoo would."""

import re
from pathlib import Path
from typing import Any

from twoclocks.cases.source import cases_from_rows
from twoclocks.cases.values import variable
from twoclocks.errors import BadInput
from twoclocks.masking import in_each_text
from twoclocks.promptfoo.findings import Findings, NotConvertible
from twoclocks.promptfoo.nunjucks import names_in
from twoclocks.promptfoo.prompts import Prompt, as_messages
from twoclocks.promptfoo.rows import Row
from twoclocks.settings.validation import validated
from twoclocks.sweep.make_variant import make_variant
from twoclocks.sweep.promptfiles import with_prompt_files
from twoclocks.sweep.spec import SweepSpec
from twoclocks.variants.model import ModelVariant

_HAVE_A_ROLE = ("id", "expected", "tags", "checks", "history", "turns", "images", "tools", "about")
_TAG = re.compile(r"\{[{%][^{}]*+\}")


def column_name(name: str) -> str:
    """A variable's column. Some names mean more in a case file than they do to promptfoo."""
    taken = variable(name) in _HAVE_A_ROLE or (variable(name) == "input" and name != "input")
    return f"var_{name}" if taken else name


class CaseFile:
    """`records` are its lines. They gain columns as prompts need them."""

    def __init__(self, rows: list[Row], findings: Findings) -> None:
        self.rows, self.findings = rows, findings
        self.records: list[dict[str, Any]] = [
            {"id": row.id, **{column_name(name): value for name, value in row.variables.items()}}
            | ({"about": row.about} if row.about else {})
            for row in rows
        ]
        for row in rows:
            for name in row.variables:
                if column_name(name) != name:
                    findings.note(row.id, f"the variable `{name}` is the column `{column_name(name)}`")

    def prompting(self, prompt: Prompt, number: int) -> dict[str, Any]:
        """A variant's settings for the prompt: as it was written, if that gives each row the same messages."""
        wanted = [prompt.messages(row) for row in self.rows]
        try:
            messages = in_each_text(_renamed, as_messages(prompt.text))
            texts = [str(one.get("content")) for one in messages if isinstance(one, dict)]
            names = sorted({name for text in texts for name in names_in(text)})
        except NotConvertible:
            messages, names = [], []
        one_text = len(messages) == 1 and isinstance(messages[0], dict) and messages[0].get("role") == "user"
        as_written = {"prompt": messages[0].get("content")} if one_text else {"messages": messages}
        # A variable that a test lacks is empty to promptfoo, and an error to a sweep.
        filled = [record | {name: "" for name in names if name not in record} for record in self.records]
        for records in (self.records, filled):
            if _sends(as_written, records, wanted):
                self.records = records
                return as_written
        column = f"filled_prompt_{number}"
        records = [record | {column: sent} for record, sent in zip(self.records, wanted, strict=True)]
        if not _sends(from_column := {"prompt": f"{{{{ {column} }}}}"}, records, wanted):
            raise NotConvertible("its messages cannot be sent as they are")
        self.records = records
        self.findings.note(
            prompt.name, f"Jinja would fill this prompt differently, so it is in the column {column}"
        )
        return from_column


def _renamed(text: str) -> str:
    return _TAG.sub(lambda tag: re.sub(r"(?<![.\w])\w+", lambda name: column_name(name[0]), tag[0]), text)


def _sends(prompting: dict[str, Any], records: list[dict[str, Any]], wanted: list[Any]) -> bool:
    """Whether a sweep would build these very messages. Nothing is sent."""
    settings = {
        "name": "s",
        "cases": "rows",
        "endpoint": "vllm",
        "variants": {"v": {"model": "m", **prompting}},
    }
    try:
        variant = make_variant(
            validated(SweepSpec, with_prompt_files(settings, Path()), "The prompt"), "v", Path(), None
        )
        assert isinstance(variant, ModelVariant)
        return [variant.request(case).body["messages"] for case in cases_from_rows(records)] == wanted
    except BadInput:
        return False
