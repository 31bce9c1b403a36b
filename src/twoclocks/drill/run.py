"""A drill: one clean run of a copy of the sweep, then runs that are killed, resumed and checked."""

import itertools
import json
import os
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twoclocks.clock import Clock
from twoclocks.drill.checks import Checker
from twoclocks.drill.host import RunLeg
from twoclocks.drill.legs import DrillSettings, Leg, RealLedger, Squeeze, seeded
from twoclocks.drill.rig import Seen
from twoclocks.drill.tape import Tape
from twoclocks.errors import BadInput, Deferral, Exit, Reason
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import State, sweep_files
from twoclocks.providers.exchange import Kind, Reply
from twoclocks.results.summary import Summary, summarize
from twoclocks.sweep import resolve
from twoclocks.sweep.book import SweepBook
from twoclocks.sweep.launch import Launch
from twoclocks.sweep.plan import Plan
from twoclocks.sweep.spec import RunOptions
from twoclocks.sweep.submitted import store_sweep
from twoclocks.sweep.targets import FunctionTarget

CONCURRENCY = 4
SHORT_LEASE_S, SHORT_MARGIN_S = 1.5, 0.25
_OVERLAP_S = 0.01
"""A replayed call takes this long, so that a kill finds several in flight."""
_ORDERLY = (Exit.DONE, Exit.UNSCORABLE, Exit.UNFINISHED)


@dataclass
class Outcome:
    """One killed run. `drift_points` is None if it did not finish. `ledger` is kept if it has a breach."""

    seed: int
    point: str
    call: int
    squeeze: str | None
    killed: bool = False
    deferrals: dict[str, int] = field(default_factory=dict)
    repeated_calls: int = 0
    drift_points: float | None = None
    breaches: dict[str, list[str]] = field(default_factory=dict)
    ledger: str | None = None


@dataclass
class Drill:
    """The flow fills in the fields from `clean` on. `waiting` says why it ended before its last run."""

    launch: Launch
    settings: DrillSettings
    finished_run: Callable[[Outcome], None] = lambda outcome: None

    clean: Summary | None = None
    outcomes: list[Outcome] = field(default_factory=list)
    waiting: Deferral | None = None

    @property
    def exit_status(self) -> Exit:
        if any(outcome.breaches for outcome in self.outcomes):
            return Exit.FAILED
        return Exit.UNFINISHED if self.waiting else Exit.DONE


DRILL: ContextVar[Drill] = ContextVar("drill")


class Driller:
    """Works in the scratch folder `work`. Its sweeps have names of their own, even in the real spend log."""

    def __init__(self, drill: Drill, plan: Plan, work: Path, run_leg: RunLeg, real: RealLedger) -> None:
        self.drill, self._plan, self._work, self._run_leg = drill, plan, work, run_leg
        self._real = {"real_ledger": real}
        self._prefix = f"drill-{plan.spec.name[:30].rstrip('.')}-{os.urandom(4).hex()}"
        self._clean = self._leg("clean", recording=True, folder=Path.cwd(), **self._real)

    def _leg(self, title: str, **orders: Any) -> Leg:
        settings = self.drill.settings
        concurrency = settings.concurrency if "real_ledger" in orders else None
        options = RunOptions(
            concurrency=concurrency or (None if "recording" in orders else CONCURRENCY), label=settings.label
        )
        places = {"root": self.drill.launch.root, "work": self._work, "ledger": self._work / title}
        names = {"name": f"{self._prefix}-{title}", "source": self._plan.spec.name}
        return Leg.model_validate(names | places | {"folder": self._work, "options": options} | orders)

    async def run_clean(self) -> None:
        await store_sweep(open_store(self._work), self._plan)
        if await self._run_leg(self._clean) not in _ORDERLY:
            raise BadInput(f"The clean run failed. {_last_words(self._clean)}")
        self.drill.clean = summary = summarize(_files(self._clean))
        _raise_if_unfinished(summary, "The clean run")
        tape = Tape(self._work)
        for row in _files(self._clean).rows(["state", "key", "variant", "output", "message"]):
            if row["state"] == State.TERMINAL and isinstance(
                self._plan.targets[row["variant"]], FunctionTarget
            ):
                kind = Kind.REJECTED if row["output"] is None else Kind.ANSWER
                tape.put(row["key"], None, Reply(kind, row["output"] or "", message=row["message"] or ""))

    async def run_killed(self, seed: int) -> Outcome:
        live, units = self.drill.settings.live, len(self._plan.units)
        kill, squeeze = seeded(seed, units, live=live)
        resume = self._leg(f"seed-{seed}", **(self._real if live else {"delay_s": _OVERLAP_S}))
        # Room for the preflights, and for the calls in flight at the kill.
        cap = kill.call + len(self._plan.targets) + 1 + 2 * CONCURRENCY if squeeze is Squeeze.CAP else None
        legs = [resume.model_copy(update={"kill": kill, "cap": cap})]
        if squeeze:
            legs.append(resume.model_copy(update={"cap": cap}) if cap else _short(resume, units - kill.call))
        outcome, checker = Outcome(seed, kill.point, kill.call, squeeze), Checker(_files(resume))
        try:
            if await self._run_legs(legs, resume, checker, outcome):
                if live:  # The endpoint may really run out, which is no fault of the harness.
                    _raise_if_unfinished(summarize(_files(resume)), f"The run with seed {seed}")
                checker.check_finished()
                outcome.drift_points = checker.compare(_files(self._clean), live=live)
        finally:
            self._conclude(outcome, checker, resume)
        return outcome

    async def _run_legs(self, legs: list[Leg], resume: Leg, checker: Checker, outcome: Outcome) -> bool:
        """False if a process or the ledger failed, so that there is nothing to compare."""
        for number in itertools.count():
            leg = legs[number] if number < len(legs) else resume
            # The first whole resume shows which units are held. Their answers are recorded, so they may go.
            if number > len(legs) and (number > len(legs) + 1 or not await _release(_files(leg))):
                break
            with tempfile.TemporaryDirectory(dir=self._work) as folder:
                leg.calls_file.write_text("")
                status = await self._run_leg(leg.model_copy(update={"folder": Path(folder)}))
            killed = bool(leg.kill) and status == -signal.SIGKILL
            outcome.killed |= killed
            if not (killed or status in _ORDERLY):
                if leg.real_ledger and status == Exit.BAD_INPUT:
                    raise Deferral(Reason.MISCONFIGURED, _last_words(leg))
                checker.breach("totality", f"A process ended with status {status}. {_last_words(leg)}")
                return False
            calls = [Seen(*json.loads(line)) for line in leg.calls_file.read_text().splitlines()]
            if not checker.after_process(calls, killed=killed):
                return False
            if leg.options.lease:
                checker.after_short_lease()
            if not leg.real_ledger:
                checker.check_caps(leg.cap)
        return True

    def _conclude(self, outcome: Outcome, checker: Checker, leg: Leg) -> None:
        deferred = (row["reason"] for row in checker.rows if row["state"] == State.DEFERRED and row["run"])
        outcome.deferrals = dict(Counter(deferred))
        asked = [call.key for call in checker.calls if call.key]
        outcome.repeated_calls = len(asked) - len(set(asked))
        outcome.breaches = {name: found for name, found in checker.breaches.items() if found}
        if outcome.breaches and leg.ledger.exists():
            outcome.ledger = str(shutil.move(leg.ledger, tempfile.mkdtemp(prefix="twoclocks-breach-")))
        shutil.rmtree(leg.ledger, ignore_errors=True)
        if outcome.breaches or outcome.drift_points is not None:
            self.drill.outcomes.append(outcome)
            self.drill.finished_run(outcome)


def _short(leg: Leg, units_left: int) -> Leg:
    """Calls are slowed so that the work left takes twice the lease."""
    options = leg.options.model_copy(
        update={"lease": SHORT_LEASE_S, "margin": SHORT_MARGIN_S, "partial": True}
    )
    delay_s = 2 * SHORT_LEASE_S * (options.concurrency or CONCURRENCY) / max(units_left, 1)
    return leg.model_copy(update={"options": options, "delay_s": delay_s})


def _files(leg: Leg) -> LogFiles:
    return sweep_files(open_store(leg.ledger), leg.name)


def _last_words(leg: Leg) -> str:
    return leg.output_file.read_bytes()[-2000:].decode(errors="replace").strip()


def _raise_if_unfinished(summary: Summary, title: str) -> None:
    if not summary["complete"]:
        reason, cause = max(summary["deferrals"].items(), key=lambda item: item[1]["units"])
        left = f"{title} left {summary['unfinished']:,} of {summary['scheduled']:,} units unfinished."
        message = f"{left} {cause['message']} A smaller --limit needs fewer calls."
        raise Deferral(Reason(reason), message, cause["not_before"])


async def _release(files: LogFiles) -> int:
    clock = Clock()
    log = await Log(files, SweepBook(), clock).open()
    return await resolve.replay(log, log.book.current(), clock.wall())
