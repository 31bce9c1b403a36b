"""Whole transcripts from a stored sweep, for `show` and the Python API."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import fields

import pandas as pd

from twoclocks.errors import BadInput
from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.sweeps import OutputRecord, ScheduledRecord, State
from twoclocks.providers.exchange import Request
from twoclocks.results.table import SweepTable
from twoclocks.results.transcripts import calls_reader, calls_so_far, replies_of
from twoclocks.sweep.answers import stored_transcript, unanswered_call, with_plain_call
from twoclocks.sweep.make_model import make_model
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.stored_case import stored_case
from twoclocks.transcript import Call, Transcript
from twoclocks.variants.model import ModelVariant
from twoclocks.variants.prompting import Prompting


def read_transcripts(table: SweepTable, scheduled: Sequence[int]) -> list[tuple[ScheduledRecord, Transcript]]:
    """Each of the units that these `scheduled` records name, if it has an answer or has made a call.

    A unit with no answer has an empty output.
    """
    units, layout = table.records["unit"].loc[pd.Index(sorted(scheduled))], table.files.layout
    ended = table.of(State.ANSWER, State.TERMINAL)["unit"]
    ended = ended[ended.isin(units)].drop_duplicates(keep="last")
    wanted = pd.concat([units, ended]).sort_index()
    records = list(
        zip(wanted, layout.records(table.arrow(layout.schema.names, wanted.index.to_numpy())), strict=True)
    )
    answers = {
        unit: record
        for unit, record in records
        if isinstance(record, OutputRecord) and (record.output is not None or record.transcript)
    }
    unanswered = calls_so_far(table, replies_of(table, set(units) - answers.keys()))
    calls, prompts, found = calls_reader(table.files), _Prompts(table), []
    for unit, planned in records:
        if not isinstance(planned, ScheduledRecord):
            continue
        if answer := answers.get(unit):
            transcript = stored_transcript(answer, calls(answer.transcript) if answer.transcript else ())
            if not answer.transcript and (request := prompts.request(planned)):
                transcript = with_plain_call(transcript, request)
            found.append((planned, transcript))
        elif unit in unanswered:
            found.append((planned, Transcript("", calls=unanswered[unit])))
    return found


def plain_requests(table: SweepTable, scheduled: Sequence[int]) -> dict[int, Sequence[Call]]:
    """By `unit` number, what a model variant sends first for each of these `scheduled` records. An app has none."""
    layout, prompts = table.files.layout, _Prompts(table)
    units = table.records.loc[sorted(scheduled), ["revision", "variant"]]
    numbers = pd.Index([number for number, *unit in units.itertuples() if prompts.model(*unit)])
    if numbers.empty:
        return {}
    columns = ["state", *(field.name for field in fields(ScheduledRecord))]
    records = layout.records(table.arrow(columns, numbers.to_numpy()))
    return {
        unit: unanswered_call(request)
        for unit, planned in zip(table.records["unit"].loc[numbers].tolist(), records, strict=True)
        if isinstance(planned, ScheduledRecord) and (request := prompts.request(planned))
    }


class _Prompts:
    """Builds a model variant's requests again, from the settings of their revision. Secrets stay masked."""

    def __init__(self, table: SweepTable) -> None:
        plans = table.of(State.PLAN)
        self._plans = dict(zip(plans["revision"], plans["detail"], strict=True))
        self._blobs = Blobs(table.files)
        self.model = functools.cache(self._make_model)

    def request(self, unit: ScheduledRecord) -> Callable[[], Request] | None:
        if (made := self.model(unit.revision, unit.variant)) is None:
            return None
        spec, model = made

        def build() -> Request:
            try:
                return model.request(spec.cases.completed(stored_case(unit, self._blobs)))
            except BadInput:  # An earlier release sent what this one refuses.
                return Request(model.model, "/chat/completions", {}, 0)

        return build

    def _make_model(self, revision: int, name: str) -> tuple[SweepSpec, ModelVariant] | None:
        """None for an app. Other variants and the scorers are left out, as they may name code that is not here."""
        plan = json.loads(self._plans[revision])
        stored = plan["own_specs"][name] if "own_specs" in plan else plan["spec"]
        settings = {key: stored[key] for key in ("name", "cases", *Prompting.model_fields) if key in stored}
        try:
            spec = SweepSpec.model_validate(settings | {"variants": {name: stored["variants"][name]}})
            return (spec, make_model(spec, name)) if spec.variants[name].is_model else None
        except (BadInput, ValueError):
            return None
