"""One throwaway call for each endpoint and model, before any case is sent."""

import asyncio
import json

from twoclocks.calls.line import Line
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.sweeps import State
from twoclocks.providers.exchange import Kind
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.targets import ModelTarget


async def preflight(run: SweepRun) -> Deferral | None:
    """Gives the first fault in the configuration. A throttle or a server error is left to the dispatcher."""
    return misconfigured(await preflight_faults(run))


def misconfigured(faults: list[Deferral]) -> Deferral | None:
    return next((fault for fault in faults if fault.reason is Reason.MISCONFIGURED), None)


async def preflight_faults(run: SweepRun) -> list[Deferral]:
    targets = [(run.lines[name], run.plan.targets[name]) for name in run.calls_left() if name in run.lines]
    if run.judge_line and run.plan.judge:
        targets.append((run.judge_line, run.plan.judge))
    distinct = {(line, target.model): target for line, target in targets if isinstance(target, ModelTarget)}
    faults = await asyncio.gather(*(_probe(run, line, target) for (line, _), target in distinct.items()))
    return [fault for fault in faults if fault]


async def _probe(run: SweepRun, line: Line, target: ModelTarget) -> Deferral | None:
    try:
        call = await run.caller.call(target.endpoint, target.preflight(run.id), "preflight")
    except Deferral as refusal:
        return refusal
    fault = call.deferral
    if call.reply.kind is Kind.REJECTED:
        fault = Deferral(
            Reason.MISCONFIGURED,
            f"{target.model} at {target.endpoint.url} rejects even a one-line prompt: {call.reply.message} "
            "Lower max_tokens, or check the other params.",
        )
    if run.claimed:
        outcome = {"reason": fault.reason, "message": fault.message} if fault else {}
        detail = json.dumps({"endpoint": target.endpoint.identity, "model": target.model})
        columns = {"latency_s": call.reply.latency_s, "tokens": call.tokens, "detail": detail}
        await run.commit([run.event(State.PREFLIGHT, **columns, **outcome)])
    return fault
