"""A converted config as the text of its sweep file and its case file, and as a report."""

import io
import json
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from twoclocks.promptfoo.convert import Converted
from twoclocks.promptfoo.findings import listed
from twoclocks.text import excerpt, printable, storable

_MOST_PLACES = 4


class _Representer(SafeRepresenter):
    """Writes a text of several lines as a block, and quotes any other that is not one plain word."""

    def represent_str(self, data: str) -> Any:
        style = "|" if "\n" in data else None if data.isidentifier() and data.lower() not in _WORDS else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_WORDS = ("yes", "no", "on", "off", "true", "false", "null")
_Representer.add_representer(str, _Representer.represent_str)


def sweep_text(converted: Converted, source: str, cases_name: str) -> str:
    writer = YAML(typ="safe", pure=True)
    writer.Representer = _Representer
    writer.default_flow_style, writer.width = False, 10_000
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump(converted.sweep | {"cases": cases_name}, text := io.StringIO())
    comments = [f"Imported from {source}.", *report_lines(converted)]
    return storable("".join(f"# {printable(excerpt(line, 600))}\n" for line in comments) + text.getvalue())


def cases_text(converted: Converted) -> str:
    return storable("".join(json.dumps(case, ensure_ascii=False) + "\n" for case in converted.cases))


def report_lines(converted: Converted) -> list[str]:
    findings = converted.findings
    lines = [
        f"Cases: {len(converted.cases):,}. Variants: {len(converted.sweep['variants']):,}. "
        f"Checks converted: {findings.converted_checks:,} of {findings.checks:,}."
    ]
    for title, messages in (("Not converted:", findings.unconverted), ("Notes:", findings.notes)):
        lines += [title] if messages else []
        for item in listed(messages):
            more = len(item["where"]) - _MOST_PLACES
            places = ", ".join(item["where"][:_MOST_PLACES]) + (f" and {more:,} more" if more > 0 else "")
            lines.append(f"- {item['what']} ({places})")
    return lines
