"""A whole config as a sweep's settings and its cases."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.promptfoo import files
from twoclocks.promptfoo.cases import CaseFile
from twoclocks.promptfoo.findings import Findings, NotConvertible
from twoclocks.promptfoo.javascript import Check
from twoclocks.promptfoo.nunjucks import js_json
from twoclocks.promptfoo.prompts import Prompt, read_prompts
from twoclocks.promptfoo.providers import URL_VARIABLES, Provider, Providers
from twoclocks.promptfoo.rows import Row, Rows
from twoclocks.scoring.templates import TEMPLATE_SYNTAX
from twoclocks.sweep.spec import default_name
from twoclocks.text import excerpt

NO_MODEL = "NAME-A-MODEL"
_KEYS = (
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "scenarios",
    "redteam",
    "extensions",
    "env",
)
_READ_TOO = ("description", "$schema", "assertionTemplates", "evaluateOptions", "commandLineOptions")
_SELECT_WHAT_RUNS = (
    "prompts",
    "providers",
    "tests",
    "vars",
    "assertions",
    "var",
    "promptPrefix",
    "promptSuffix",
)


@dataclass(frozen=True)
class Converted:
    """`sweep` lacks only the name of the file that `cases` go into."""

    sweep: dict[str, Any]
    cases: list[dict[str, Any]]
    findings: Findings


def convert(path: Path) -> Converted:
    if path.suffix.lower() in files.CODE_FILES:
        raise BadInput(f"{path} is code, which is not run. Write the config as YAML or JSON.")
    config = files.file_data(path)
    if not (isinstance(config, dict) and config.keys() & {"prompts", "providers", "targets", "tests"}):
        raise BadInput(f"{path} is no promptfoo config: it has no `prompts`, `providers` or `tests`.")
    try:
        return _Conversion(config, path).made()
    except NotConvertible as why:
        raise BadInput(f"{path}: {why}. Correct it.") from None


class _Conversion:
    def __init__(self, config: dict[str, Any], path: Path) -> None:
        self.config, self.path, self.findings = config, path, Findings()
        self.env = files.as_mapping(config.get("env"), "`env`")
        self.providers = Providers(self.env, path.parent, self.findings)

    def made(self) -> Converted:
        config, findings = self.config, self.findings
        findings.unused("the config", config, _KEYS + _READ_TOO)
        findings.unused("env", self.env, tuple(name for names in URL_VARIABLES.values() for name in names))
        options = self._options()
        reader = Rows(config, self.path.parent, findings)
        case_file = CaseFile(rows := reader.read(), findings)
        providers = self.providers.read(config.get("providers") or config.get("targets"))
        if not providers:
            findings.left_out("providers", f"no model is left: replace {NO_MODEL}, and give an `endpoint`")
            providers = [Provider("model", NO_MODEL)]
        endpoint = providers[0].endpoint
        variants = self._variants(providers, case_file)
        scorer: dict[str, Any] = {"type": "checks"}
        if reader.graders:
            scorer |= self._judge([one or options.get("grader") for one in reader.graders], providers)
        for holder in (*variants.values(), scorer):
            if holder.get("endpoint") == endpoint:
                holder.pop("endpoint", None)
        if shared := _shared_checks(rows):
            scorer["every_row"] = shared
        scorers = {"checks": scorer}
        if any("unconverted" in (kinds := _types(row.checks)) and len(kinds) > 1 for row in rows):
            scorers["partly_converted"] = scorer | {"partly_converted": True}
        sweep = {
            "name": default_name(Path(f"{self.path.absolute().parent.name}-{self.path.name}")),
            "cases": None,
            **({"endpoint": endpoint} if endpoint else {}),
            **({"repeats": options["repeat"]} if options.get("repeat") else {}),
            "variants": variants,
            **({"scorers": scorers} if len(scorers) > 1 else {"scorer": scorer}),
        }
        cases = [
            record | {"checks": _cell(row, len(shared))}
            for record, row in zip(case_file.records, rows, strict=True)
        ]
        return Converted(sweep, cases, findings)

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for key in ("evaluateOptions", "commandLineOptions"):
            for name, value in files.as_mapping(self.config.get(key), f"`{key}`").items():
                if name in ("repeat", "grader"):
                    options[name] = value
                elif name in _SELECT_WHAT_RUNS or name.startswith("filter"):
                    self.findings.left_out(key, f"`{name}` is not applied")
                else:
                    self.findings.note(key, f"`{name}` is not used")
        return options

    def _variants(self, providers: list[Provider], case_file: CaseFile) -> dict[str, dict[str, Any]]:
        """One for each provider and prompt. The first is the baseline."""
        prompts = self._prompts(case_file)
        variants: dict[str, dict[str, Any]] = {}
        for provider in providers:
            chosen = [pair for pair in prompts if _is_named(pair[0], provider.prompts)]
            if not chosen:
                self.findings.left_out(
                    provider.name, "its `prompts` names none of the prompts, so it gets all"
                )
            for prompt, prompting in chosen or prompts:
                names = [provider.name] * (len(providers) > 1 or len(prompts) == 1) + [prompt.name] * (
                    len(prompts) > 1
                )
                name = stem = excerpt("/".join(names), 120)
                while name in variants:
                    name = f"{stem}-{sum(other.startswith(stem) for other in variants) + 1}"
                params = provider.params | self.providers.params(prompt.config, prompt.name)
                variant = {
                    "model": provider.model,
                    "endpoint": provider.endpoint,
                    "params": params,
                    **prompting,
                }
                variants[name] = {key: value for key, value in variant.items() if value}
        return variants

    def _prompts(self, case_file: CaseFile) -> list[tuple[Prompt, dict[str, Any]]]:
        converted = []
        for number, prompt in enumerate(
            read_prompts(self.config.get("prompts"), self.path.parent, self.findings), 1
        ):
            try:
                converted.append((prompt, case_file.prompting(prompt, number)))
            except NotConvertible as why:
                self.findings.left_out(prompt.name, f"a prompt is left out: {why}")
        if not converted:
            self.findings.left_out("prompts", "no prompt is left: write one in place of {{ WRITE_A_PROMPT }}")
        return converted or [(Prompt("prompt", ""), {"prompt": "{{ WRITE_A_PROMPT }}"})]

    def _judge(self, graders: list[Any], providers: list[Provider]) -> dict[str, Any]:
        """A sweep's checks have one judge: the grader that most of them name, or else the first provider."""
        named = {
            js_json(one): one.get("text", one) if isinstance(one, dict) else one for one in graders if one
        }
        found = []
        if named:
            most = named[Counter(js_json(one) for one in graders if one).most_common(1)[0][0]]
            found = [one for one in providers if one.name == most] or self.providers.read(most, "grader")
        judge = (found or providers)[0]
        if len(named) > 1:
            self.findings.left_out("graders", f"several graders are named, and {judge.model} grades for all")
        if not found:
            self.findings.note(
                "graders", f"{judge.model} is the judge, for want of another; see the scorer's `model`"
            )
        params = {
            k: v for k, v in judge.params.items() if k != "response_format" and (found or k == "temperature")
        }
        settings = {"model": judge.model, "endpoint": judge.endpoint, "params": params}
        return {key: value for key, value in settings.items() if value}


def _is_named(prompt: Prompt, names: list[Any]) -> bool:
    starts = tuple(str(name)[:-1] if str(name).endswith("*") else f"{name}:" for name in names)
    return not names or prompt.name in names or prompt.name.startswith(starts)


def _shared_checks(rows: list[Row]) -> list[Check]:
    """The checks that every row starts with, which go into the sweep file. There, a value would be a template."""
    shared = []
    for checks in zip(*(row.checks for row in rows), strict=False) if len(rows) > 1 else ():
        written = {js_json(check) for check in checks}
        if len(written) > 1 or TEMPLATE_SYNTAX.search(written.pop()):
            break
        shared.append(checks[0])
    return shared


def _types(checks: list[Check]) -> set[str]:
    return {kind for one in checks for kind in (_types(one["checks"]) if "checks" in one else [one["type"]])}


def _cell(row: Row, shared: int) -> Any:
    own = row.checks[shared:]
    return own if row.threshold is None else {"threshold": row.threshold, "checks": own}
