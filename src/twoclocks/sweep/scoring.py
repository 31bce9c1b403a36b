"""Scoring one answer with one scorer."""

import asyncio
import contextlib
import math
from dataclasses import replace
from typing import Any

from twoclocks.calls.costs import cost_of
from twoclocks.calls.recorded import RecordedCalls
from twoclocks.cases.case import Case
from twoclocks.errors import Deferral, LastingDeferral, LedgerError, Reason
from twoclocks.ledger.sweeps import RESULT_COLUMNS, Error
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, Request
from twoclocks.scoring.answered import answered_before_cut, holds_expected
from twoclocks.scoring.base import Score, Scorer
from twoclocks.scoring.masked import masked_score
from twoclocks.scrub import describe_error
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.run import SweepRun
from twoclocks.transcript import Transcript
from twoclocks.variants.model import ModelVariant

Answer = tuple[Transcript, float]
"""What a variant gave, and when."""
Result = dict[str, Any]
"""A score or a scorer's error, as the columns of a record."""


async def result_of(run: SweepRun, unit: Unit, key: str, scorer: Scorer, answer: Answer) -> Result:
    """The result under this key. Raises `Deferral` if there is none yet."""
    transcript, answered_at = answer
    # The scorers may have been reordered, so that it is stored in the other kind of record.
    if stored := await run.stored.result(key, answered_at):
        return {name: getattr(stored, name) for name in RESULT_COLUMNS}
    baseline = None
    if run.caller.prices:
        transcript = replace(transcript, cost=transcript.cost.under(run.caller.prices))
    if scorer.needs_baseline:
        if unit.baseline is None:
            return _columns(Score.not_applicable("this is the baseline"), found=True)
        if (theirs := await run.stored.answer(unit.baseline)) is None:
            return {"reason": Error.SCORER_ERROR, "message": "The baseline has no answer to compare with."}
        baseline = theirs[0]
    calls, limit = run.recorded_calls(unit, "judge", key if key in unit.score_keys else None), None
    if scorer.slow and (usable_s := run.lease.usable_s) != math.inf:
        limit = asyncio.timeout(usable_s)
    try:
        async with limit or contextlib.nullcontext():
            score = await _score(scorer, unit.case, transcript, baseline, calls)
    except (Deferral, LastingDeferral, LedgerError):
        raise
    except Exception as error:
        if limit and limit.expired():
            raise Deferral(Reason.LEASE_ENDING, "The lease ended before the answer was scored.") from None
        result: Result = {"reason": Error.SCORER_ERROR, "message": describe_error(error)}
    else:
        result = _columns(score, found=_found(run, unit, scorer, transcript, score))
    if calls.exchanges or scorer.type == "judge":  # A judge's score with no cost at all is one of format 1.
        latency_s = sum(exchange.reply.latency_s for exchange in calls.exchanges)
        result["judge_cost"] = cost_of(calls.exchanges, latency_s).stored()
    return result


async def _score(
    scorer: Scorer, case: Case, transcript: Transcript, baseline: Transcript | None, calls: RecordedCalls
) -> Score:
    replies: dict[str, Reply] = {}

    async def ask(endpoint: Endpoint, request: Request) -> Reply:
        if (asked := calls.fingerprint(endpoint, request)) not in replies:
            replies[asked] = await calls.ask(endpoint, request)
        return replies[asked]

    while True:
        try:
            return await masked_score(scorer, case, transcript, ask, baseline)
        except Deferral as why:
            # That grade was found unreadable in an earlier attempt, so this one asks again.
            if not (why.reason is Reason.JUDGE_UNREADABLE and calls.replayed):
                raise
            replies.popitem()  # The scorer's earlier calls were readable, and are not bought again.


def _found(run: SweepRun, unit: Unit, scorer: Scorer, transcript: Transcript, score: Score) -> bool:
    """Whether the reply gave an answer in the form that the scorer reads."""
    if transcript.truncated and not isinstance(run.plan.variants[unit.variant], ModelVariant):
        return False  # Which of an app's calls its answer rests on cannot be known.
    if transcript.truncated:
        return answered_before_cut(
            scorer, unit.case, transcript.output, score, run.plan.own_cap(unit.variant)
        )
    return score.found and not holds_expected(scorer, unit.case, transcript.output, score)


def _columns(score: Score, *, found: bool) -> Result:
    if not score.applies:
        return {"applies": False, "message": score.why}
    columns = _measures(score) | _texts(score) | {"found": found}
    if parts := {name: part for name, part in (score.parts or {}).items() if part.applies}:
        columns["parts"] = {name: _measures(part) for name, part in parts.items()}
        columns["part_texts"] = {name: _texts(part) for name, part in parts.items()}
    return columns


def _measures(score: Score) -> Result:
    return {"passed": score.passed, "score": score.value, "pass_decides": score.pass_decides or None}


def _texts(score: Score) -> Result:
    return {"extracted": score.extracted, "message": score.why, "detail": score.details}
