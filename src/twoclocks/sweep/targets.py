"""What a variant asks, for each case: a chat model, a rerank model or a Python function."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.conversation import chat_messages
from twoclocks.cases.literals import structure
from twoclocks.cases.template import Template
from twoclocks.cases.values import as_text, listed, variable
from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import PREFLIGHT_PROMPT, Request
from twoclocks.providers.wire import chat_request, rerank_request
from twoclocks.scoring.python import Python
from twoclocks.sweep.spec import Rerank, SweepSpec
from twoclocks.usercode import UserCode, Watching

DEFAULT_PROMPT = "{{ input }}"


@dataclass(frozen=True)
class ModelTarget:
    endpoint: Endpoint
    model: str
    params: dict[str, Any]
    messages: tuple[tuple[str, Template], ...] = ()
    rerank: Rerank | None = None

    @property
    def default_cap(self) -> bool:
        return not self.rerank and not {"max_tokens", "max_completion_tokens"} & self.params.keys()

    def request(self, case: Case) -> Request:
        if not self.rerank:
            return chat_request(self.endpoint, self.model, chat_messages(self.messages, case), self.params)
        query = self.messages[-1][1].render(case)
        documents = structure(case.cell(self.rerank.documents))
        if not (documents and isinstance(documents, list) and all(isinstance(d, str) for d in documents)):
            raise BadInput(
                f"{case.where}: a rerank needs a list of texts in the column {self.rerank.documents!r}. "
                "Add it, or name another under `rerank: {documents: COLUMN}`."
            )
        return rerank_request(self.model, query, documents, self.rerank.field, self.params)

    def preflight(self, run: str) -> Request:
        """The same settings as a case's call, so that whatever would refuse every case refuses this.

        The prompt names its run, so that no gateway answers it from a cache.
        """
        prompt = f"{PREFLIGHT_PROMPT} ({run})"
        if self.rerank:
            return rerank_request(self.model, prompt, ["ready", "no"], self.rerank.field, self.params)
        return chat_request(self.endpoint, self.model, [{"role": "user", "content": prompt}], self.params)

    def asked(self, case: Case) -> Any:
        request = self.request(case)
        return [self.endpoint.identity, request.path, request.body]


@dataclass(frozen=True)
class FunctionTarget:
    """The function is given its `columns`, or else all but the `hidden` ones, which may hold the answer.

    Correcting a column that it is not given re-scores without a call. `harmless` is set if the scorer is the
    user's own, and so may read the answer from any column: then every other column needs `columns`.

    `identity` names the variant, since two functions with one source can differ in what they close over.
    """

    function: UserCode
    identity: dict[str, Any]
    timeout_s: float
    holds: bool
    compensate: UserCode | None
    hidden: frozenset[str]
    columns: list[str] | None
    harmless: frozenset[str] | None = None

    def argument(self, case: Case) -> dict[str, Any]:
        if self.columns:
            if missing := [name for name in self.columns if case.column(name) is None]:
                raise BadInput(
                    f"{case.where}: there is no column {missing[0]!r} for `columns`. "
                    f"Choose from: {listed(case.fields)}."
                )
            return {name: case.cell(name) for name in self.columns}
        given = {name: value for name, value in case.fields.items() if variable(name) not in self.hidden}
        only_id = all(name != "input" and as_text(value) == case.id for name, value in given.items())
        if not given or (only_id and case.fields.keys() - given.keys() - {"expected", "tags"}):
            raise BadInput(
                f"{case.where}: every column gives the answer or a tag, so the function would get none. "
                f"List those that it needs under its `columns`, from: {listed(case.fields)}."
            )
        unsure = [] if self.harmless is None else [n for n in given if variable(n) not in self.harmless]
        if unsure:
            raise BadInput(
                f"{case.where}: your scorer may read the answer from {listed(unsure)}, which "
                f"{self.function.ref} would see too. List what the function needs in its variant, as in "
                f"`columns: [{'input' if 'input' in given else unsure[0]}]`, from: {listed(given)}."
            )
        return given

    def asked(self, case: Case) -> Any:
        return [self.identity, self.argument(case)]


Target = ModelTarget | FunctionTarget


def make_target(spec: SweepSpec, name: str, root: Path) -> Target:
    variant = spec.variants[name]
    if variant.function is not None:
        return _function_target(spec, name, variant.function, root)
    endpoint = variant.endpoint or spec.endpoint
    assert endpoint is not None and variant.model is not None
    messages = _messages(spec, name)
    if not any(template.variables for _, template in messages):
        raise BadInput(
            f"The prompt of {name} uses no column, so every case would ask the same. "
            "Put a column in double braces, like {{ input }}."
        )
    params = variant.params if variant.rerank else spec.params | variant.params
    return ModelTarget(endpoint, variant.model, params, messages, variant.rerank)


def _messages(spec: SweepSpec, name: str) -> tuple[tuple[str, Template], ...]:
    variant = spec.variants[name]
    own = variant if variant.prompt is not None or variant.messages else spec
    system = spec.system if variant.system is None else variant.system
    texts = [("system", system)] if system else []
    texts += (
        [(m.role, m.content) for m in own.messages]
        if own.messages
        else [("user", own.prompt or DEFAULT_PROMPT)]
    )
    return tuple((role, Template(text, f"{role} prompt of {name}")) for role, text in texts)


def _shown(spec: SweepSpec, name: str) -> frozenset[str]:
    """The id, the input, and the columns that the sweep's prompt would show a model."""
    shown = [spec.cases.id or "id", spec.cases.input or "input", "input"]
    shown += [column for _, template in _messages(spec, name) for column in template.variables]
    return frozenset(map(variable, shown))


def _hidden(spec: SweepSpec, name: str) -> frozenset[str]:
    """The expected value, and those columns of the answer or the tags that a model would not be shown."""
    source, derive = spec.cases, spec.cases.expression()
    telling = [*(derive.variables if derive else ()), *(source.tags or ()), *spec.scorer.answer_columns()]
    hidden = {"tags", *map(variable, telling)} - _shown(spec, name)
    return frozenset((hidden | {"expected", variable(source.expected or "expected")}) - {"input"})


def _function_target(spec: SweepSpec, name: str, function: UserCode, root: Path) -> FunctionTarget:
    variant = spec.variants[name]
    compensate = variant.on_lost if isinstance(variant.on_lost, UserCode) else None
    for code in filter(None, (function, compensate)):
        code.load(root, Watching(variant.watch, spec.cases.file))
        code.check_takes("case")
    return FunctionTarget(
        function,
        function.identity() | {"variant": name},
        variant.timeout,
        variant.on_lost == "hold",
        compensate,
        _hidden(spec, name),
        variant.columns,
        _shown(spec, name) if isinstance(spec.scorer, Python) else None,
    )
