"""From a sweep's settings to its variants, ready to answer."""

from pathlib import Path

from twoclocks.cases.template import Template
from twoclocks.cases.values import variable
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store
from twoclocks.scoring.python import Python
from twoclocks.sweep.spec import SweepSpec
from twoclocks.usercode import UserCode, Watching
from twoclocks.variants.base import App
from twoclocks.variants.function import FunctionVariant
from twoclocks.variants.model import ModelVariant

DEFAULT_PROMPT = "{{ input }}"

Variant = ModelVariant | App


def make_variant(spec: SweepSpec, name: str, root: Path, ledger: Store | None = None) -> Variant:
    """The named variant, with what it takes from its sweep. Raises `BadInput` if it could never answer."""
    variant = spec.variants[name]
    if variant.function is not None:
        return _function_variant(spec, name, variant.function, root, ledger)
    endpoint = variant.endpoint or spec.endpoint
    assert endpoint is not None and variant.model is not None
    messages = _messages(spec, name)
    if not any(template.variables for _, template in messages):
        raise BadInput(
            f"The prompt of {name} uses no column, so every case would ask the same. "
            "Put a column in double braces, like {{ input }}."
        )
    params = variant.params if variant.rerank else spec.params | variant.params
    return ModelVariant(endpoint, variant.model, params, messages, variant.rerank)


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


def _function_variant(
    spec: SweepSpec, name: str, function: UserCode, root: Path, ledger: Store | None
) -> FunctionVariant:
    variant = spec.variants[name]
    compensate = variant.on_lost if isinstance(variant.on_lost, UserCode) else None
    for code in filter(None, (function, compensate)):
        code.load(root, Watching(variant.watch, spec.cases.file, ledger))
        code.check_takes("case")
    return FunctionVariant(
        function,
        function.identity() | {"variant": name},
        variant.timeout,
        "undo" if isinstance(variant.on_lost, UserCode) else variant.on_lost,
        compensate,
        _hidden(spec, name),
        variant.columns,
        _shown(spec, name) if isinstance(spec.scorer, Python) else None,
    )
