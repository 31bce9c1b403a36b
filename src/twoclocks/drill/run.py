"""A drill: one clean run of a copy of the sweep, then runs that are killed, resumed and checked."""

import itertools
import os
import shutil
import signal
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from twoclocks.clock import Clock
from twoclocks.drill.checks import Checker
from twoclocks.drill.faults import seen_calls
from twoclocks.drill.forks import RunProcess
from twoclocks.drill.orders import DrillSettings, Orders, RealLedger, Shortage, seeded
from twoclocks.drill.replies import CleanReplies
from twoclocks.errors import BadInput, Deferral, Exit, Reason
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import TerminalRecord, sweep_files
from twoclocks.results.summary import Summary, summarize
from twoclocks.sweep import resolve
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import Plan
from twoclocks.sweep.state import SweepState
from twoclocks.sweep.submitted import store_sweep
from twoclocks.variants.base import App

CONCURRENCY = 4
SHORT_LEASE_S, SHORT_MARGIN_S = 1.5, 0.25
_OVERLAP_S = 0.01
"""A replayed call takes this long, so that a kill finds several in flight."""
_ORDERLY = (Exit.DONE, Exit.UNSCORABLE, Exit.UNFINISHED)


@dataclass
class KilledRun:
    """One killed run. `drift_points` is None if it did not finish. `ledger` is kept if it has a breach."""

    seed: int
    point: str
    call: int
    squeeze: str | None  # The `Shortage`, by the name that `--json` gives it.
    killed: bool = False
    deferrals: dict[str, int] = field(default_factory=dict)
    repeated_calls: int = 0
    drift_points: float | None = None
    breaches: dict[str, list[str]] = field(default_factory=dict)
    ledger: str | None = None


@dataclass(frozen=True)
class DrillResult:
    """What a drill found. `waiting` says why it ended before its last run."""

    sweep: str
    live: bool
    clean: Summary | None
    outcomes: list[KilledRun]
    waiting: Deferral | None

    @property
    def exit_status(self) -> Exit:
        if any(outcome.breaches for outcome in self.outcomes):
            return Exit.FAILED
        return Exit.UNFINISHED if self.waiting else Exit.DONE


@dataclass(frozen=True)
class Drill:
    """A sweep to drill, with the folder of its files. `command` repeats the drill, and `finished_run` follows it."""

    plan: Plan
    root: Path
    command: str
    settings: DrillSettings
    finished_run: Callable[[KilledRun], None] = lambda outcome: None


class Driller:
    """Runs a drill in the scratch folder `work`. Its sweeps have names of their own, even in the real spend log."""

    def __init__(self, drill: Drill, work: Path, run_process: RunProcess, real: RealLedger) -> None:
        # The copy runs to its end, since a verdict could stop each run at another unit.
        self._plan = replace(drill.plan, spec=drill.plan.spec.model_copy(update={"stop": "at_end"}))
        self._drill, self._work, self._run_process = drill, work, run_process
        self._real = {"real_ledger": real}
        self._prefix = f"drill-{drill.plan.spec.name[:30].rstrip('.')}-{os.urandom(4).hex()}"
        self._clean = self._orders("clean", recording=True, **self._real)
        self._clean_summary: Summary | None = None
        self._outcomes: list[KilledRun] = []

    def result(self, waiting: Deferral | None) -> DrillResult:
        return DrillResult(
            self._plan.spec.name, self._drill.settings.live, self._clean_summary, self._outcomes, waiting
        )

    def _orders(self, title: str, **more: Any) -> Orders:
        settings = self._drill.settings
        concurrency = settings.concurrency if "real_ledger" in more else None
        options = RunOptions(
            concurrency=concurrency or (None if "recording" in more else CONCURRENCY), label=settings.label
        )
        places = {"root": self._drill.root, "work": self._work, "ledger": self._work / title}
        names = {"name": f"{self._prefix}-{title}", "source": self._plan.spec.name}
        return Orders.model_validate(names | places | {"options": options} | more)

    async def run_clean(self) -> Deferral | None:
        """Run the copy to its end with real calls. Gives what stopped it, if something did."""
        await store_sweep(open_store(self._work), self._plan)
        try:
            if await self._run_process(self._clean) not in _ORDERLY:
                raise BadInput(f"The clean run failed. {_last_words(self._clean)}")
            self._clean_summary = summarize(_files(self._clean))
            _raise_if_unfinished(self._clean_summary, "The clean run")
        except Deferral as why:
            return why
        replies = CleanReplies(self._work)
        for record in _files(self._clean).records():
            if isinstance(record, TerminalRecord) and isinstance(self._plan.variants[record.variant], App):
                replies.put_answer(record)
        return None

    async def run_killed(self, seed: int) -> KilledRun | Deferral:
        assert self._clean_summary is not None, "the clean run comes first"
        clean = seen_calls(self._clean.calls_file)
        live, calls = self._drill.settings.live, len({call.key or call.call_key for call in clean} - {None})
        kill, shortage = seeded(seed, calls, live=live)
        resume = self._orders(f"seed-{seed}", **(self._real if live else {"delay_s": _OVERLAP_S}))
        # Room for the preflights, and for the calls in flight at the kill.
        cap = kill.call + len(self._plan.variants) + 1 + 2 * CONCURRENCY if shortage is Shortage.CAP else None
        capped = {"cap": cap, "capped": sorted({call.endpoint for call in clean if call.endpoint})}
        first = [resume.model_copy(update={"kill": kill, **capped})]
        if shortage:
            first.append(resume.model_copy(update=capped) if cap else _short(resume, calls - kill.call))
        outcome, checker = KilledRun(seed, kill.point, kill.call, shortage), Checker(_files(resume))
        try:
            if await self._run_processes(first, resume, checker, outcome):
                if live:  # The endpoint may really run out, which is no fault of the harness.
                    _raise_if_unfinished(summarize(_files(resume)), f"The run with seed {seed}")
                checker.check_finished()
                outcome.drift_points = checker.compare(_files(self._clean), self._clean_summary, live=live)
        except Deferral as why:
            return why
        finally:
            self._conclude(outcome, checker, resume)
        return outcome

    async def _run_processes(
        self, first: list[Orders], resume: Orders, checker: Checker, outcome: KilledRun
    ) -> bool:
        """False if a process or the ledger failed, so that there is nothing to compare."""
        for number in itertools.count():
            orders = first[number] if number < len(first) else resume
            # The first whole resume shows which units are held. Their answers are recorded, so they may go.
            if number > len(first) and (number > len(first) + 1 or not await _release(_files(orders))):
                break
            orders.calls_file.write_text("")
            status = await self._run_process(orders)
            killed = bool(orders.kill) and status == -signal.SIGKILL
            outcome.killed |= killed
            if not (killed or status in _ORDERLY):
                if orders.real_ledger and status == Exit.BAD_INPUT:
                    raise Deferral(Reason.MISCONFIGURED, _last_words(orders))
                checker.breach("totality", f"A process ended with status {status}. {_last_words(orders)}")
                return False
            calls = seen_calls(orders.calls_file)
            if not checker.after_process(calls, killed=killed):
                return False
            if orders.options.lease:
                checker.after_short_lease()
            if not orders.real_ledger:
                checker.check_caps(orders.cap)
        return True

    def _conclude(self, outcome: KilledRun, checker: Checker, orders: Orders) -> None:
        outcome.deferrals = dict(checker.deferrals)
        asked = [key for call in checker.calls if (key := call.key or call.call_key)]
        outcome.repeated_calls = len(asked) - len(set(asked))
        outcome.breaches = {name: found for name, found in checker.breaches.items() if found}
        if outcome.breaches and orders.ledger.exists():
            outcome.ledger = str(shutil.move(orders.ledger, tempfile.mkdtemp(prefix="twoclocks-breach-")))
        shutil.rmtree(orders.ledger, ignore_errors=True)
        if outcome.breaches or outcome.drift_points is not None:
            self._outcomes.append(outcome)
            self._drill.finished_run(outcome)


def _short(orders: Orders, calls_left: int) -> Orders:
    """Calls are slowed so that the work left takes twice the lease."""
    options = replace(orders.options, lease=SHORT_LEASE_S, margin=SHORT_MARGIN_S, partial=True)
    delay_s = 2 * SHORT_LEASE_S * (options.concurrency or CONCURRENCY) / max(calls_left, 1)
    return orders.model_copy(update={"options": options, "delay_s": delay_s})


def _files(orders: Orders) -> LogFiles:
    return sweep_files(open_store(orders.ledger), orders.name)


def _last_words(orders: Orders) -> str:
    return orders.output_file.read_bytes()[-2000:].decode(errors="replace").strip()


def _raise_if_unfinished(summary: Summary, title: str) -> None:
    if not summary["complete"]:
        reason, cause = max(summary["deferrals"].items(), key=lambda item: item[1]["units"])
        left = f"{title} left {summary['unfinished']:,} of {summary['scheduled']:,} units unfinished."
        message = f"{left} {cause['message']} A smaller --limit needs fewer calls."
        raise Deferral(Reason(reason), message, cause["not_before"])


async def _release(files: LogFiles) -> int:
    clock = Clock()
    log = await Log(files, SweepState(), clock).open()
    return await resolve.replay(log, log.state.current(), clock.wall())
