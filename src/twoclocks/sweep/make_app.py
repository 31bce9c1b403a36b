"""From a sweep's settings to an app."""

from pathlib import Path
from typing import Literal

from twoclocks.cases.values import variable
from twoclocks.errors import BadInput
from twoclocks.ledger.store import Store
from twoclocks.scoring.python import Python
from twoclocks.sweep.make_model import prompt_templates
from twoclocks.sweep.spec import SweepSpec
from twoclocks.usercode import UserCode, Watching
from twoclocks.variants.base import App
from twoclocks.variants.child import AppEnvironment
from twoclocks.variants.columns import VisibleColumns
from twoclocks.variants.command import CommandVariant
from twoclocks.variants.compensation import Compensation
from twoclocks.variants.function import FunctionVariant


def _shown(spec: SweepSpec, name: str) -> frozenset[str]:
    """The id, the input, and the columns that the sweep's prompt would show a model."""
    shown = [spec.cases.id or "id", spec.cases.input or "input", "input", *spec.cases.conversation_columns]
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


def make_app(spec: SweepSpec, name: str, root: Path, ledger: Store | None) -> App:
    variant = spec.variants[name]
    watching = Watching(variant.watch, spec.cases.file, ledger)
    compensate = variant.on_lost if isinstance(variant.on_lost, UserCode) else None
    on_lost: Literal["hold", "replay", "undo"] = (
        "undo" if isinstance(variant.on_lost, UserCode) else variant.on_lost
    )
    for code in filter(None, (variant.function, compensate)):
        code.load(root, watching)
        code.check_takes("case")
    visible = VisibleColumns(
        variant.function.ref if variant.function else name,
        _hidden(spec, name),
        variant.columns,
        _shown(spec, name) if any(isinstance(one, Python) for one in spec.named_scorers.values()) else None,
    )
    if variant.command:
        identity = {"command": variant.command, "version": variant.version, "variant": name}
        return CommandVariant(
            variant.command,
            root,
            _environment(spec),
            identity,
            visible,
            variant.timeout,
            on_lost,
            Compensation(compensate),
        )
    if variant.function is None:
        raise BadInput(f"{name}: `{variant.kind}` variants cannot be run yet.")
    identity = variant.function.identity() | {"variant": name}
    return FunctionVariant(variant.function, identity, variant.timeout, on_lost, compensate, visible)


def _environment(spec: SweepSpec) -> AppEnvironment:
    endpoints = spec.endpoints()
    variables = [name for e in endpoints for name in (e.api_key_env, *e.variables) if name]
    return AppEnvironment(
        frozenset(variables), frozenset(e.api_key.get_secret_value() for e in endpoints if e.api_key)
    )
