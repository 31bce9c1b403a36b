"""The Python API: run a sweep, and read its summary and records."""

import asyncio
import contextvars
import json
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from twoclocks.errors import BadInput, CheckFailed, Deferral, Exit, Reason
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import Origin, existing_sweep
from twoclocks.margins import parse_margin
from twoclocks.report.label_sheet import write_sample
from twoclocks.report.text import render
from twoclocks.report.wording import failures
from twoclocks.results import trend
from twoclocks.results.across import SweepPair, pair_sweeps
from twoclocks.results.costs import read_costs
from twoclocks.results.gate_settings import NOT_WORSE, check_gates, rate, read_gates
from twoclocks.results.gates import gated
from twoclocks.results.labels import with_labels
from twoclocks.results.score_columns import each_score, score_columns
from twoclocks.results.summary import gated_status, summarize
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import read_table, to_frame
from twoclocks.transcript import Transcript

T = TypeVar("T")
Ledger = str | os.PathLike[str] | None
Rows = pd.DataFrame | Iterable[Mapping[str, Any]]
_CASE_COLUMNS = ("key", "case_id", "variant", "repeat", "case", "expected", "tags")
_RESULT_COLUMNS = (
    *("state", "passed", "score", "output", "extracted", "truncated", "reason", "message", "latency_s"),
    *("found", "detail", "answered_at"),
)


@dataclass(frozen=True, repr=False)
class SweepResult:
    """An unfinished sweep is a result too: check `complete`, and run it again."""

    summary: Summary
    exit_status: Exit
    ledger: str

    @property
    def complete(self) -> bool:
        return self.summary["complete"]

    def records(self) -> pd.DataFrame:
        return _records(self._files())

    def units(self) -> pd.DataFrame:
        return _units(self._files())

    def transcripts(self, case_id: str | None = None) -> dict[tuple[str, str, int], Transcript]:
        return _transcripts(self._files(), case_id)

    def check(
        self,
        gates: Mapping[str, Any] | None = None,
        *,
        min_pass_rate: float | str | None = None,
        fail_if_worse: bool = False,
        no_worse_than: float | str | None = None,
    ) -> None:
        """Raise `CheckFailed` unless the sweep is complete, has no error, and passes these gates and its own.

        `gates` is written as in a sweep file, and the others are the command's flags.
        """
        __tracebackhide__ = True  # pytest then points at the caller.
        wanted, variants = read_gates({} if gates is None else gates), len(self.summary["variants"])
        scorers = self.summary["scorers"]
        check_gates(wanted, scorers, variants, with_parts=scorers)
        check_gates({next(iter(scorers)): [NOT_WORSE]} if fail_if_worse else {}, scorers, variants)
        minimum = None if min_pass_rate is None else rate(min_pass_rate, "min_pass_rate")
        summary = self.summary
        if no_worse_than is not None:
            summary = self._with_margin(parse_margin(no_worse_than, "no_worse_than"))
        summary = gated(summary, min_pass_rate=minimum, fail_if_worse=fail_if_worse, gates=wanted)
        if lines := failures(summary):
            raise CheckFailed("\n".join(lines))

    def __repr__(self) -> str:
        return render(self.summary)

    def _files(self) -> LogFiles:
        return existing_sweep(open_store(self.ledger), self.summary["sweep"])

    def _with_margin(self, margin: float) -> Summary:
        return summarize(self._files(), margin=margin)


@dataclass(frozen=True, repr=False)
class _ComparisonResult(SweepResult):
    pair: SweepPair

    def _files(self) -> LogFiles:
        return self.pair.files

    def _with_margin(self, margin: float) -> Summary:
        return self.pair.summary(margin)


def compare_sweeps(
    baseline: str, candidate: str, ledger: Ledger = None, *, no_worse_than: float | str | None = None
) -> SweepResult:
    """What `twoclocks compare` gives. Its variants are named `SWEEP/VARIANT`, and its units are the paired ones."""
    margin = None if no_worse_than is None else parse_margin(no_worse_than, "no_worse_than")
    store = open_store(ledger)
    pair = pair_sweeps(existing_sweep(store, baseline), existing_sweep(store, candidate))
    summary = pair.summary(margin)
    return _ComparisonResult(summary, gated_status(summary), store.address, pair)


def read_trend(pattern: str, ledger: Ledger = None) -> trend.Trend:
    """What `twoclocks trend --json` prints."""
    return trend.read_trend(open_store(ledger), [pattern])


def read_summary(
    name: str,
    ledger: Ledger = None,
    *,
    baseline: str | None = None,
    no_worse_than: float | str | None = None,
    labels: str | os.PathLike[str] | None = None,
    labels_for: str | None = None,
) -> Summary:
    """What `twoclocks summary --json` prints. The options are its flags."""
    margin = None if no_worse_than is None else parse_margin(no_worse_than, "no_worse_than")
    files = existing_sweep(open_store(ledger), name)
    summary = summarize(files, baseline=baseline, margin=margin)
    return summary if labels is None else with_labels(summary, files, Path(labels).expanduser(), labels_for)


def write_label_sheet(
    name: str, csv: str | os.PathLike[str], ledger: Ledger = None, *, sample: int = 100, seed: int = 0
) -> int:
    """What `twoclocks label` does. Gives the number of rows to mark."""
    table = read_table(existing_sweep(open_store(ledger), name))
    return len(write_sample(table, sample, seed, Path(csv).expanduser())["units"])


def read_records(name: str, ledger: Ledger = None) -> pd.DataFrame:
    """Every record of the sweep's log, in order."""
    return _records(existing_sweep(open_store(ledger), name))


def _records(files: LogFiles) -> pd.DataFrame:
    records = to_frame(files.table())
    return records.assign(
        **{column: pd.to_datetime(records[column], unit="s", utc=True) for column in ("at", "not_before")}
    )


def read_units(name: str, ledger: Ledger = None) -> pd.DataFrame:
    """One row for each unit of the latest revision, with its last record. Unscored units are there too."""
    return _units(existing_sweep(open_store(ledger), name))


def _units(files: LogFiles) -> pd.DataFrame:
    table = read_table(files)
    cases = table.read(_CASE_COLUMNS, table.units["scheduled_record"]).set_axis(table.units.index)
    units = cases.join(table.read(_RESULT_COLUMNS, table.units.index)).assign(unit=table.units["unit"])
    units = read_costs(table).added_to(units).drop(columns="unit")
    units = units.join(score_columns(each_score(table), units.index)).reset_index(drop=True)
    for column in ("case", "expected", "tags", "detail"):
        units[column] = units[column].map(json.loads, na_action="ignore")
    return units.assign(answered_at=pd.to_datetime(units["answered_at"], unit="s", utc=True))


def read_transcripts(
    name: str, ledger: Ledger = None, *, case_id: str | None = None
) -> dict[tuple[str, str, int], Transcript]:
    """By case id, variant and repeat, each unit of the latest revision that has an answer or has made a call."""
    return _transcripts(existing_sweep(open_store(ledger), name), case_id)


def _transcripts(files: LogFiles, case_id: str | None) -> dict[tuple[str, str, int], Transcript]:
    from twoclocks.sweep import transcripts

    table = read_table(files)
    scheduled = table.units["scheduled_record"]
    if case_id is not None:
        scheduled = scheduled[table.read(["case_id"], scheduled)["case_id"].to_numpy() == str(case_id)]
        if scheduled.empty:
            raise BadInput(f"The sweep {files.name} has no case {case_id!r}.")
    found = transcripts.read_transcripts(table, scheduled.tolist())
    return {(unit.case_id, unit.variant, unit.repeat): transcript for unit, transcript in found}


def run_sweep(
    sweep: str | os.PathLike[str] | Mapping[str, Any],
    *,
    cases: Rows | None = None,
    ledger: Ledger = None,
    endpoint: str | Mapping[str, Any] | None = None,
    model: str | Sequence[str] | None = None,
    data: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    **options: Any,
) -> SweepResult:
    """Start or resume a sweep, given as a file, as `bench:NAME` or as the same settings in a mapping.

    In a mapping, a variant or a scorer may be a callable. `cases` takes the place of the case file.
    `endpoint`, `model` (one or several), `data` and `limit` override the settings, as their flags do.
    The `options` are the flags of `twoclocks sweep` under "this run", and a lease counts from the call.
    Inside a Prefect flow the sweep is a subflow. It raises `BadInput` where the command would exit 2.
    """
    from twoclocks.cases.source import cases_from_rows
    from twoclocks.catalogue.extending import awaits_models, extended, read_sweep_file, with_cases
    from twoclocks.catalogue.identify import identified
    from twoclocks.control.sweeps import planning, run_sweep_flow
    from twoclocks.settings.validation import validated
    from twoclocks.sweep.job import Job, RunResult
    from twoclocks.sweep.options import checked_options
    from twoclocks.sweep.promptfiles import with_prompt_files
    from twoclocks.sweep.run import SweepRun
    from twoclocks.sweep.spec import SweepSpec, default_name, with_models
    from twoclocks.tasks.local import LocalRun, Watcher
    from twoclocks.usercode.held import ignoring_own_changes
    from twoclocks.usercode.left_open import save_at_exit

    if not isinstance(sweep, str | os.PathLike | Mapping):
        raise BadInput(
            "`run_sweep` takes one sweep. Only the command `twoclocks sweep` runs several together."
        )
    started, address = time.monotonic(), None if ledger is None else os.fspath(ledger)
    run_options = checked_options(options, "The options")
    run_options.check_margin()
    save_at_exit()
    if cases is None and isinstance(sweep, Mapping) and _are_rows(sweep.get("cases")):
        sweep, cases = {**sweep, "cases": "rows"}, sweep["cases"]
    file, root = (None, Path.cwd()) if isinstance(sweep, Mapping) else read_sweep_file(sweep)
    settings = extended(dict(sweep)) if isinstance(sweep, Mapping) else dict(file.data if file else {})
    rename = "name" not in settings and (awaits_models(settings) or not file)
    if file:
        settings.setdefault("name", default_name(file.path))
    elif isinstance(settings.get("benchmark"), dict):
        settings.setdefault("name", settings["benchmark"].get("name"))
    if model is not None:
        settings = with_models(settings, [model] if isinstance(model, str) else model)
    settings |= {key: value for key, value in [("endpoint", endpoint), ("limit", limit)] if value is not None}
    if awaits_models(settings):
        raise BadInput("To run a benchmark, give `endpoint` and `model`.")
    if data is not None:
        if cases is not None:
            raise BadInput("`data` and `cases` both say where the cases are. Keep one.")
        settings = with_cases(settings, {"local": os.fspath(Path(data).expanduser().absolute())})
    settings = _named_source(with_prompt_files(({} if cases is None else {"cases": "rows"}) | settings, root))
    spec = (
        file.validate(SweepSpec, settings, "The arguments")
        if file
        else validated(SweepSpec, settings, "The sweep")
    )
    spec.check_model_limits()
    origin = Origin(
        command="twoclocks.run_sweep(...), with the same arguments", ledger=address, submitted=False
    )
    interrupted = threading.Event()

    class StopWhenInterrupted(Watcher):
        async def follow(self, run: SweepRun) -> None:
            while not interrupted.is_set():
                await asyncio.sleep(0.05)
            run.lease.stop(Deferral(Reason.INTERRUPTED, "The run was interrupted."))

    async def work() -> RunResult:
        job = Job(await plan(), run_options, origin)
        return await run_sweep_flow(LocalRun(job, started, StopWhenInterrupted()), address)

    # Its own thread gives the flow its own event loop, which a notebook's thread already has.
    with ignoring_own_changes(), ThreadPoolExecutor(1) as thread:
        given = None if cases is None else cases_from_rows(_rows(cases), spec.cases)
        plan = planning(identified(spec, root, rename=rename, cases=given), root, given, open_store(address))
        ends = started + (run_options.lease or math.inf)
        try:
            result = thread.submit(contextvars.copy_context().run, lambda: _in_prefect(work, ends)).result()
        finally:
            interrupted.set()
    if result.refusal:
        raise BadInput(result.refusal.message)
    status = Exit.FAILED if gated_status(result.summary) is Exit.FAILED else result.exit_status
    return SweepResult(result.summary, status, result.files.store.address)


def _are_rows(cases: object) -> bool:
    """A list may hold the paths of case files instead."""
    if isinstance(cases, list):
        return not (cases and all(isinstance(one, str | os.PathLike) for one in cases))
    return isinstance(cases, pd.DataFrame)


def _rows(cases: Rows) -> Any:
    if isinstance(cases, str | os.PathLike | Mapping):
        raise BadInput("`cases` is a DataFrame or a list of mappings. Name a file in the sweep's settings.")
    if not isinstance(cases, pd.DataFrame):
        return cases
    if len(repeated := cases.columns[cases.columns.duplicated()]):
        raise BadInput(f"The DataFrame has the column {repeated[0]!r} twice. Drop or rename one.")
    named = [name for name in cases.index.names if name is not None and name not in cases.columns]
    frame = cases.reset_index(named) if named else cases.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if str(dtype).lower() in ("float16", "float32"):  # Widened as it is, 0.1 becomes 0.10000000149.
            frame[name] = [None if pd.isna(cell) else float(str(cell)) for cell in frame[name].array]
    return frame.to_dict("records")


def _named_source(settings: dict[str, Any]) -> dict[str, Any]:
    """With rows in hand, `cases` may map columns and name no file."""
    source = settings.get("cases")
    return settings | {"cases": {"file": "rows"} | source} if isinstance(source, dict) else settings


def _in_prefect(start: Callable[[], Coroutine[Any, Any, T]], ends: float) -> T:
    from twoclocks.control.session import Session

    context = sys.modules.get("prefect.context")
    if context and context.FlowRunContext.get():
        return asyncio.run(start())
    with Session(ends) as session:
        session.import_prefect(users_profile=True)
        return session.run(start)
