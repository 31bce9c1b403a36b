"""Whole transcripts from a stored sweep, for `show` and the Python API."""

import functools
import json
from collections.abc import Callable, Sequence

import pandas as pd

from twoclocks.cases.case import Case
from twoclocks.errors import BadInput
from twoclocks.ledger.files import Row
from twoclocks.ledger.sweeps import OutputRecord, State
from twoclocks.providers.exchange import Request
from twoclocks.results.table import SweepTable, to_rows
from twoclocks.results.transcripts import calls_reader, calls_so_far, replies_of
from twoclocks.sweep.answers import stored_transcript, with_plain_call
from twoclocks.sweep.make_model import make_model
from twoclocks.sweep.spec import SweepSpec
from twoclocks.transcript import Transcript
from twoclocks.variants.model import ModelVariant
from twoclocks.variants.prompting import Prompting

_CASE = ["key", "case_id", "variant", "repeat", "revision", "case", "expected", "tags"]


def read_transcripts(table: SweepTable, scheduled: Sequence[int]) -> list[tuple[Row, Transcript]]:
    """Each of the units that these `scheduled` records name, if it has an answer or has made a call.

    A unit with no answer has an empty output.
    """
    units, layout = table.records["unit"].loc[pd.Index(scheduled)], table.files.layout
    ended = table.of(State.ANSWER, State.TERMINAL)
    ended = ended[ended["unit"].isin(units)].drop_duplicates("unit", keep="last")
    rows = table.arrow(layout.schema.names, ended.index.to_numpy())
    answers = {
        unit: record
        for unit, record in zip(ended["unit"], layout.records(rows), strict=True)
        if isinstance(record, OutputRecord) and (record.output is not None or record.transcript)
    }
    unanswered = calls_so_far(table, replies_of(table, set(units) - answers.keys()))
    calls, prompts, found = calls_reader(table.files), _Prompts(table), []
    for unit, row in zip(units, to_rows(table.read(_CASE, units.index)), strict=True):
        if record := answers.get(unit):
            transcript = stored_transcript(record, calls(record.transcript) if record.transcript else ())
            if not record.transcript and (request := prompts.request(row)):
                transcript = with_plain_call(transcript, request)
            found.append((row, transcript))
        elif unit in unanswered:
            found.append((row, Transcript("", calls=unanswered[unit])))
    return found


class _Prompts:
    """Builds a model variant's requests again, from the settings of their revision. Secrets stay masked."""

    def __init__(self, table: SweepTable) -> None:
        plans = table.of(State.PLAN)
        self._plans = dict(zip(plans["revision"], plans["detail"], strict=True))
        self._model = functools.cache(self._make_model)

    def request(self, unit: Row) -> Callable[[], Request] | None:
        if (model := self._model(unit["revision"], unit["variant"])) is None:
            return None

        def build() -> Request:
            fields, expected, tags = (json.loads(unit[name]) for name in ("case", "expected", "tags"))
            try:
                return model.request(Case(unit["case_id"], fields, tuple(expected), tuple(tags)))
            except BadInput:  # An earlier release sent what this one refuses.
                return Request(model.model, "/chat/completions", {}, 0)

        return build

    def _make_model(self, revision: int, name: str) -> ModelVariant | None:
        """None for an app. Other variants and the scorers are left out, as they may name code that is not here."""
        stored = json.loads(self._plans[revision])["spec"]
        settings = {key: stored[key] for key in ("name", "cases", *Prompting.model_fields) if key in stored}
        try:
            spec = SweepSpec.model_validate(settings | {"variants": {name: stored["variants"][name]}})
            return make_model(spec, name) if spec.variants[name].is_model else None
        except (BadInput, ValueError):
            return None
