"""From a sweep's settings to an app."""

from pathlib import Path

from twoclocks.cases.values import variable
from twoclocks.ledger.store import Store
from twoclocks.scoring.python import Python
from twoclocks.sweep.make_model import prompt_templates
from twoclocks.sweep.spec import SweepSpec
from twoclocks.usercode import UserCode, Watching
from twoclocks.variants.function import FunctionVariant


def _shown(spec: SweepSpec, name: str) -> frozenset[str]:
    """The id, the input, and the columns that the sweep's prompt would show a model."""
    shown = [spec.cases.id or "id", spec.cases.input or "input", "input"]
    shown += [column for _, template in prompt_templates(spec, name) for column in template.variables]
    return frozenset(map(variable, shown))


def _hidden(spec: SweepSpec, name: str) -> frozenset[str]:
    """The expected value, and those columns of the answer or the tags that a model would not be shown."""
    source, derive = spec.cases, spec.cases.expression()
    telling = [
        *(derive.variables if derive else ()),
        *(source.tags or ()),
    ]
    telling += [column for scorer in spec.named_scorers.values() for column in scorer.answer_columns()]
    hidden = {"tags", *map(variable, telling)} - _shown(spec, name)
    return frozenset((hidden | {"expected", variable(source.expected or "expected")}) - {"input"})


def make_app(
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
        _shown(spec, name) if any(isinstance(one, Python) for one in spec.named_scorers.values()) else None,
    )
