"""A scorer's settings that are templates over the case's columns."""

import json
import re
from functools import lru_cache

from twoclocks.cases.case import Case
from twoclocks.cases.template import Template
from twoclocks.cases.values import as_text

TEMPLATE_SYNTAX = re.compile(r"\{[{%#]")
template = lru_cache(maxsize=256)(Template)


def as_template(text: str) -> str:
    """A template that gives `text` as it stands, whatever braces it holds."""
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if TEMPLATE_SYNTAX.search(text) else text


def filled_values(text: str, case: Case, lists: bool) -> list[str]:
    """What a `value` gives for a case. With `lists`, a template that is one cell with a list gives its items."""
    if not TEMPLATE_SYNTAX.search(text):
        return [text]
    compiled = template(text, "scorer's `value`")
    if lists and isinstance(cell := compiled.sole_cell(case), list):
        return [as_text(item) for item in cell]
    return [compiled.render(case)]


def columns_in(text: str) -> frozenset[str]:
    return template(text, "scorer's `value`").variables if TEMPLATE_SYNTAX.search(text) else frozenset()
