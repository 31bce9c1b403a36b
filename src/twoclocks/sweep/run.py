"""One run's hold on a sweep: its log, its accounts, and its share of the units."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from statistics import fmean
from typing import Any, Self, TypeVar

from twoclocks.calls.account import Account
from twoclocks.calls.caller import Caller
from twoclocks.calls.latency import Latency
from twoclocks.calls.model import Model
from twoclocks.calls.recorded import RecordedCalls
from twoclocks.calls.slots import DEFAULT_CONCURRENCY, Slots
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.records import Record
from twoclocks.ledger.sweeps import (
    ClaimDetail,
    ClaimRecord,
    DeferredRecord,
    Origin,
    ScoreDeferredRecord,
    sweep_files,
)
from twoclocks.process import Process
from twoclocks.sweep.apps import Apps
from twoclocks.sweep.early_stop import EarlyStop, WhenDecided
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import Plan, Unit
from twoclocks.sweep.reuse import open_reused
from twoclocks.sweep.rules import Phase, Refusal
from twoclocks.sweep.schedule import check_name, key_units, write_plan
from twoclocks.sweep.scorers import NamedScorer
from twoclocks.sweep.scores_left import ScoresLeft
from twoclocks.sweep.state import SweepState, UnitStatus
from twoclocks.sweep.stored import StoredOutputs
from twoclocks.sweep.together import Together
from twoclocks.sweep.when_best import WhenBest
from twoclocks.variants.base import App
from twoclocks.variants.model import ModelVariant

APP_CONCURRENCY = 8
SUPERSEDED = "A newer run has taken over this sweep."
_DECIDED = Deferral(Reason.DECIDED, "The verdict was sure before this unit was needed.")
_NEW = UnitStatus()

R = TypeVar("R", bound=Record)


class SweepRun:
    """What the engine's steps share. It holds no result: those are in `state`, as the log has them."""

    stored: StoredOutputs
    scores_left: ScoresLeft
    early_stop: EarlyStop | None = None

    def __init__(self, plan: Plan, options: RunOptions, caller: Caller) -> None:
        if options.shards > 1 and plan.spec.stop != "at_end":
            raise BadInput(
                f"`stop: {plan.spec.stop}` reads the cases in one order, so it cannot be split into shards."
            )
        self.id = caller.run
        self.plan = plan
        self.options = options
        self.caller = caller
        caller.prices = plan.spec.price_list
        self.lease = caller.lease
        self.clock = caller.lease.clock
        self.state = SweepState()
        self.log = Log(
            sweep_files(caller.store, plan.spec.name), self.state, self.clock, self.lease.commit_took
        )
        self.units = [unit for unit in plan.units if unit.position % options.shards == options.shard]
        self.revision: int | None = None
        """The revision that this run has claimed, once it has."""
        self.pass_number = 0
        self.accounts: dict[str, Account] = {}
        """By variant, for the model variants with a call left to make."""
        self.apps = Apps(plan, self.state)
        self.app_accounts: dict[str, list[Account]] = {}
        self.app_slots = Slots(options.concurrency or APP_CONCURRENCY)
        self.app_latency = Latency()
        self._conversation_slots = {
            name: Slots(options.concurrency or DEFAULT_CONCURRENCY)
            for name, variant in plan.variants.items()
            if isinstance(variant, ModelVariant) and variant.scripted
        }
        """A conversation of several turns holds one of these, and each of its calls takes one of its model's."""
        self.together = Together()
        self.left_to_later_runs: set[str] = set()
        self._surveyed: set[str] = set()

    async def open(self) -> Self:
        """Read the ledger, and check the key of every endpoint that is still needed. Schedules nothing."""
        await self.log.open()
        await check_name(self.log, self.plan, self.options)
        self.apps.check_still_metered()
        self.pass_number, _ = key_units(self.state, self.plan, self.options)
        other = await open_reused(self.log, self.options, self.clock)
        self.stored = StoredOutputs(self.log, self.plan, other)
        self.scores_left = ScoresLeft(self.plan, self.state, self.stored)
        await self.survey()
        await self.caller.declare(self.plan.spec.endpoints())
        return self

    async def survey(self) -> None:
        """Work out what is left to do. Until this run's claim, other writers can still change that."""
        self.stored.match(self.pass_number)
        if self.plan.spec.stop != "at_end":
            unanswered = (
                u for u in self.units if self.status(u).phase is not Phase.DONE and not self.stored.place(u)
            )
            rule = WhenBest if self.plan.spec.stop == "when_best" else WhenDecided
            self.early_stop = rule(self.plan, self.status, next((u.position for u in unanswered), 0))
        for name in [name for name in self.calls_left(held=True) if name not in self._surveyed]:
            self._surveyed.add(name)
            variant, latency = self.plan.variants[name], self.app_latency
            if isinstance(variant, ModelVariant):
                self.accounts[name] = await self.caller.account(variant.endpoint)
                latency = self.accounts[name].model(variant.model).latency
            elif route := self.plan.routes.get(name):
                self.app_accounts[name] = [await self.caller.account(one) for one in route.endpoints]
            # A conversation's time is that of all its turns, and a model's latency is that of one call.
            answers = self.state.app_samples[name] if name in self._conversation_slots else ()
            turns = max(fmean(map(len, answers)), 1) if answers else 1
            latency.real.extend(seconds / turns for seconds, _ in self.state.samples[name])
        for scorer in self.scores_to_judge():
            assert scorer.judge is not None
            self.scores_left.accounts[scorer] = await self.caller.account(scorer.judge.endpoint)

    def scores_to_judge(self) -> Counter[NamedScorer]:
        """How many answers each scorer with a judge has yet to score."""
        units = self.unfinished() if any(scorer.judge for scorer in self.plan.scorers) else []
        return Counter(one for unit in units for one in self.scores_left.to_work_out(unit) if one.judge)

    def judges(self) -> list[tuple[Account, ModelVariant, int]]:
        """Each judge that is still needed, with its account and the number of answers that it has yet to score."""
        accounts, left = self.scores_left.accounts, self.scores_to_judge()
        return [
            (account, one.judge, left[one]) for one, account in accounts.items() if one.judge and left[one]
        ]

    async def claim(
        self, origin: Origin, flow_run: str | None, host: dict[str, Any] | None, process: Process | None
    ) -> None:
        """Schedule the plan, then take this shard from every earlier run."""
        options = self.options
        plan = await write_plan(self.log, self.plan, options, origin, self.clock.wall())
        self.revision, self.pass_number = plan.revision, plan.detail["pass_number"]
        detail = ClaimDetail(
            **origin,
            shard=options.shard,
            shards=options.shards,
            label=options.label,
            flow_run=flow_run,
            host=host,
            process=process,
        )
        await self.commit(
            [ClaimRecord(at=self.clock.wall(), run=self.id, revision=plan.revision, detail=detail)]
        )

    def release(self) -> None:
        """Give up what the run knows of each unit, to make room for the summary. Asking for it then fails."""
        del self.units, self.stored, self.scores_left, self.state.units, self.state.scores

    @property
    def superseded(self) -> bool:
        """Whether a newer run has claimed any of this one's units, as far as the log has been read."""
        return any(self.state.owner(unit.position) != self.id for unit in self.units)

    def status(self, unit: Unit) -> UnitStatus:
        return self.state.units.get(unit.key, _NEW)

    def unfinished(self, *, held: bool = False) -> list[Unit]:
        """This run's units that still need work. Those that a verdict has made needless do not."""
        decided = self.early_stop.decided if self.early_stop else ()

        def needs_work(unit: Unit) -> bool:
            if (phase := self.status(unit).phase) is Phase.DONE:
                return bool(
                    unit.score_keys and self.scores_left.of(unit).keys() - self._needless(unit).keys()
                )
            return (held or phase is not Phase.HELD) and unit.variant not in decided

        return list(filter(needs_work, self.units))

    def _needless(self, unit: Unit) -> dict[str, NamedScorer]:
        """The unit's missing scores that need an answer of the baseline's which the verdict has made needless."""
        if not (self.early_stop and unit.baseline and unit.baseline.variant in self.early_stop.decided):
            return {}
        left = self.scores_left
        return {key: scorer for key, scorer in left.of(unit).items() if left.awaits_baseline(unit, scorer)}

    def needless_scores(self) -> list[DeferredRecord]:
        """The deferrals of those, for units that have ended, as far as the ledger lacks them."""
        return [
            self.score_deferred(unit, key, scorer, _DECIDED)
            for unit in (self.units if self.early_stop else ())
            if (status := self.status(unit)).phase is Phase.DONE
            for key, scorer in self._needless(unit).items()
            if not self.state.scores.is_needless(key, status.answered_at)
        ]

    def calls_left(self, *, held: bool = False) -> Counter[str]:
        """How many answers each variant has yet to give."""
        return Counter(unit.variant for unit in self.unfinished(held=held) if not self.stored.place(unit))

    def outdated_answers(self) -> Counter[str]:
        """How many units of each app must run again, because they were answered under another key."""
        answered = {
            (status.case_id, status.variant, status.repeat)
            for status in self.state.units.values()
            if status.answer_at
            and status.pass_number == self.pass_number
            and status.revision != self.revision
        }
        return Counter(
            unit.variant
            for unit in self.unfinished()
            if (unit.case.id, unit.variant, unit.repeat) in answered
            and unit.variant not in self.accounts
            and not self.stored.place(unit)
        )

    def slots(self, unit: Unit) -> Slots:
        if slots := self._conversation_slots.get(unit.variant):
            return slots
        return model.slots if (model := self.model(unit)) else self.app_slots

    @contextlib.asynccontextmanager
    async def turn(self, unit: Unit) -> AsyncIterator[ModelVariant | App]:
        """Wait for one of the unit's slots, and for its app to be ready. Gives the variant to ask."""
        async with self.slots(unit):
            if isinstance(variant := self.plan.variants[unit.variant], ModelVariant):
                yield variant
                return
            async with self.apps.turn(unit.variant):
                if refusal := self.refusal(unit):
                    raise refusal
                async with self.apps.ready(unit.variant, variant, self.lease) as app:
                    yield app

    def model(self, unit: Unit) -> Model | None:
        """The model that answers the unit, unless a function does, or the variant has no call left to make."""
        variant, account = self.plan.variants[unit.variant], self.accounts.get(unit.variant)
        return account.model(variant.model) if account and isinstance(variant, ModelVariant) else None

    def refusal(self, unit: Unit) -> Deferral | None:
        """Why the unit should not be started now, if it should not."""
        decided = self.early_stop and unit.variant in self.early_stop.decided
        if decided and self.status(unit).phase is not Phase.DONE:
            return Deferral(Reason.DECIDED, _DECIDED.message)
        variant = self.plan.variants[unit.variant]
        if self.stored.place(unit):
            return self.scores_left.refusal(unit) or self.lease.refusal()
        if isinstance(variant, ModelVariant):
            return self.accounts[unit.variant].refusal(variant.model)
        if halt := self.apps.status[unit.variant].halt:
            return Deferral(*halt.args)
        return self.lease.refusal(self.lease.allowance_s(self.time_needed(unit.variant)))

    def time_needed(self, app: str) -> Latency:
        """How long a unit of the app must have to be worth starting. One that resumes by itself may span leases."""
        resumes = app in self.state.calling_apps and self.plan.spec.variants[app].on_lost == "replay"
        return Latency() if resumes else self.app_latency

    def recorded_calls(self, unit: Unit, purpose: str, score_key: str | None = None) -> RecordedCalls:
        """The calls of one run of the unit's app or judge."""
        program = [purpose, unit.case.id, unit.repeat, unit.variant]
        columns = self.status(unit).columns(unit.key) | {"score_key": score_key}
        return RecordedCalls(
            self.caller, self.log, purpose, program, self.stored.reply, self.plan.spec.name, columns
        )

    def record(self, kind: type[R], unit: Unit, **columns: Any) -> R:
        """A record of this run about the unit."""
        columns |= {"run": self.id, "key": unit.key, "case_id": unit.case.id}
        columns |= {"variant": unit.variant, "repeat": unit.repeat}
        return kind(at=self.clock.wall(), **columns)

    def deferred(self, unit: Unit, why: Deferral, **columns: Any) -> DeferredRecord:
        reason, own = why.reason, self.status(unit).reason
        if reason is Reason.NOT_SENT and own in (Reason.TIMEOUT, Reason.SERVER_ERROR):
            reason = Reason(own)  # This one was sent.
        columns |= {"reason": reason, "message": why.message, "not_before": why.not_before}
        return self.record(DeferredRecord, unit, **columns)

    def score_deferred(
        self, unit: Unit, key: str, scorer: NamedScorer, why: Deferral, **intent: Any
    ) -> DeferredRecord:
        """Why one score of the unit's answer waits. For the leading one, that is why the unit does."""
        if key == unit.key and self.status(unit).phase is not Phase.DONE:
            return self.deferred(unit, why, tokens=0, **intent)
        score = {"score_key": key, "scorer": scorer.name, "answered_at": self.stored.answered_at(unit)}
        return self.record(
            ScoreDeferredRecord,
            unit,
            reason=why.reason,
            message=why.message,
            not_before=why.not_before,
            **score,
        )

    def deferrals(self, unit: Unit, why: Deferral) -> list[DeferredRecord]:
        """What says that the unit waits or, if it has ended, that its missing scores do."""
        if self.status(unit).phase is not Phase.DONE:
            return [self.deferred(unit, why)]
        return [
            self.score_deferred(unit, key, scorer, self.scores_left.judge_refusal(scorer) or why)
            for key, scorer in self.scores_left.of(unit).items()
        ]

    async def commit(self, records: Sequence[R]) -> list[R]:
        """Gives the records that the ledger accepted."""
        return await self.accepted(records, self.log.submit(records)) if records else []

    async def accepted(self, records: Sequence[R], offered: asyncio.Future[Sequence[str | None]]) -> list[R]:
        """Those of the offered records that the ledger accepted. A run that is fenced starts nothing more."""
        refusals = await offered
        if Refusal.FENCED in refusals:
            self.lease.stop(Deferral(Reason.INTERRUPTED, SUPERSEDED))
        return [record for record, refusal in zip(records, refusals, strict=True) if refusal is None]
