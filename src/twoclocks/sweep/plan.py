"""A sweep's plan: every unit, checked and keyed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.expected import check_plain_answers
from twoclocks.cases.images import stand_ins
from twoclocks.cases.sample import in_proportion
from twoclocks.cases.source import load_cases
from twoclocks.errors import BadInput
from twoclocks.gateway.route import Route
from twoclocks.keys import digest
from twoclocks.ledger.store import Store, checked_name
from twoclocks.machine import check_memory
from twoclocks.results.unit_value import own_cap
from twoclocks.scoring.base import Scorer
from twoclocks.sweep import keys
from twoclocks.sweep.clusters import order_by_cluster
from twoclocks.sweep.credentials import check_headers, check_params, remember_keys
from twoclocks.sweep.make_variant import Variant, make_variant
from twoclocks.sweep.routes import make_routes
from twoclocks.sweep.scorers import NamedScorer, load_scorers
from twoclocks.sweep.spec import SweepSpec
from twoclocks.variants.base import App
from twoclocks.variants.model import ModelVariant

MAX_UNITS = 2_000_000
_BYTES_PER_UNIT, _BYTES_PER_SCORE = 2000, 800


@dataclass(slots=True, eq=False)
class Unit:
    """One case, variant and repeat. `key` is `first_key`, until `--fresh` or `resolve --errors` asks for another."""

    key: str
    first_key: str
    call_key: str
    case: Case
    variant: str
    repeat: int
    position: int
    cluster: int | None = None
    """The position of the first case that asks every variant the same, or of its cluster, if that is another."""
    score_keys: tuple[str, ...] = ()
    """The keys of its scores after the leading one, whose key is the unit's own."""
    first_score_keys: tuple[str, ...] = ()
    baseline: "Unit | None" = None
    """For a candidate, the baseline's unit of the same case and repeat."""


@dataclass(frozen=True)
class Plan:
    """A sweep that is ready to run.

    `units` are in the order of dispatch: cases shuffled, with each case's variants side by side.
    """

    spec: SweepSpec
    variants: dict[str, Variant]
    scorers: list[NamedScorer]
    units: list[Unit]
    cases: Sequence[Case]
    """All that were given, also those that `limit` leaves out."""
    routes: dict[str, Route] = field(default_factory=dict)
    """By variant, for the apps whose calls pass through the gateway."""

    @property
    def scorer(self) -> Scorer:
        """The leading scorer."""
        return self.scorers[0].scorer

    def own_cap(self, variant: str) -> int | None:
        """The output cap that the user set for the variant, if any."""
        model = self.variants[variant]
        return own_cap(model.params) if isinstance(model, ModelVariant) else None


def make_plan(
    spec: SweepSpec, root: Path, cases: Sequence[Case] | None = None, ledger: Store | None = None
) -> Plan:
    """Check all input, with no call and no write. The user's files are relative to `root`.

    A plan whose answers outlive it needs its `ledger`, which knows the files that the user's functions read.
    """
    checked_name(spec.name)
    remember_keys(spec)
    check_params(spec)
    check_headers(spec)
    cases = load_cases(spec.cases, root) if cases is None else cases
    _check_size(len(cases[: spec.limit]) * len(spec.variants) * spec.repeats, len(spec.named_scorers))
    order = sorted(cases, key=lambda case: keys.shuffle_rank(spec.seed, case))
    if spec.limit and spec.cases.limit_by:
        order = in_proportion(order, spec.cases.limit_by, spec.limit, spec.seed)
    order = order[: spec.limit]
    routes = make_routes(spec)
    variants = {name: make_variant(spec, name, root, ledger, routes.get(name)) for name in spec.variants}
    for app in (variant for variant in variants.values() if isinstance(variant, App)):
        app.check_cases(order)
    scorers = load_scorers(spec, variants, root, ledger)
    for one in scorers:
        one.scorer.check_columns(cases)
    for case in cases if len(order) == len(cases) else order:  # So an error names the file's first bad row.
        for one in scorers:
            if not one.scorer.has_own_answers:
                check_plain_answers(case, spec.cases.expected_as, one.scorer.type)
            one.scorer.check(case)
    units = []
    first_asked: dict[bytes, int] = {}
    for position, case in enumerate(order):
        reads = [one.scorer.reads(case) for one in scorers]
        asked = {name: variant.asked(case) for name, variant in variants.items()}
        first = first_asked.setdefault(_question(case, asked, spec), position)
        asked |= {name: [asked[name], route.identity] for name, route in routes.items()}
        if case.images:  # An app is given an image's path, and its answer still goes by the content.
            asked |= {
                n: [asked[n], stand_ins(case.images)] for n in variants if not spec.variants[n].is_model
            }
        cluster = None if first == position else first
        for repeat in range(spec.repeats):
            baseline = None
            for name in variants:
                call = keys.call_key(case, repeat, asked[name])
                key, *others = (
                    keys.score_key(call, name, case, one.settings, _with_baseline(read, one, baseline))
                    for one, read in zip(scorers, reads, strict=True)
                )
                unit = Unit(key, key, call, case, name, repeat, position, cluster, baseline=baseline)
                unit.score_keys = unit.first_score_keys = tuple(others)
                units.append(unit)
                baseline = baseline or unit
    if spec.cases.cluster:
        order_by_cluster(units, spec.cases.cluster, spec.seed)
    return Plan(spec, variants, scorers, units, cases, routes=routes)


def _with_baseline(reads: Any, scorer: NamedScorer, baseline: Unit | None) -> Any:
    """What the scorer reads besides the unit's answer."""
    if not scorer.scorer.needs_baseline:
        return reads
    return [reads, baseline and [baseline.variant, baseline.call_key]]


def _check_size(units: int, scorers: int) -> None:
    remedy = "Use --limit, or split the sweep."
    if units > MAX_UNITS:
        raise BadInput(f"{units:,} units are past the limit of {MAX_UNITS:,}. {remedy}")
    if units > 1000:
        needed = units * (_BYTES_PER_UNIT + (scorers - 1) * _BYTES_PER_SCORE)
        check_memory(needed, f"{units:,} units, which need about {needed >> 20:,} MiB,", remedy)


def _question(case: Case, asked: dict[str, Any], spec: SweepSpec) -> bytes:
    """A digest of what every variant is asked. An id that a function is given beside the question is no part of it."""
    id_column = case.column(spec.cases.id or "id")
    parts = [
        what if spec.variants[name].is_model else {c: v for c, v in what[1].items() if c != id_column} or what
        for name, what in asked.items()
    ]
    return bytes.fromhex(digest(parts))[:16]
