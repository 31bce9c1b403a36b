"""One throwaway call for each endpoint and model, before any case is sent."""

import asyncio

from twoclocks.calls.account import Account, Call
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.sweeps import PreflightRecord
from twoclocks.providers.exchange import Kind
from twoclocks.sweep.run import SweepRun
from twoclocks.variants.model import ModelVariant


async def preflight(run: SweepRun) -> list[Deferral]:
    """Call each model that is still needed. Gives the reason of each that gave no answer."""
    needed = [
        (run.accounts[name], run.plan.variants[name]) for name in run.calls_left() if name in run.accounts
    ]
    if run.judge_account and run.plan.judge:
        needed.append((run.judge_account, run.plan.judge))
    distinct = {(account, model.model): model for account, model in needed if isinstance(model, ModelVariant)}
    faults = await asyncio.gather(*(_try(run, account, model) for (account, _), model in distinct.items()))
    return [fault for fault in faults if fault]


def misconfigured(faults: list[Deferral]) -> Deferral | None:
    """The first fault in the configuration. A throttle or a server error is left to the dispatcher."""
    return next((fault for fault in faults if fault.reason is Reason.MISCONFIGURED), None)


async def _try(run: SweepRun, account: Account, model: ModelVariant) -> Deferral | None:
    try:
        async with account.slots:
            result = await account.send(Call(model.endpoint, model.preflight(run.id), "preflight"))
    except Deferral as refusal:
        return refusal
    fault = result.deferral
    if result.reply.kind is Kind.REJECTED:
        fault = Deferral(
            Reason.MISCONFIGURED,
            f"{model.model} at {model.endpoint.url} rejects even a one-line prompt: {result.reply.message} "
            "Lower max_tokens, or check the other params.",
        )
    record = PreflightRecord(
        at=run.clock.wall(),
        run=run.id,
        detail={"endpoint": model.endpoint.identity, "model": model.model},
        tokens=result.tokens,
        latency_s=result.reply.latency_s,
        reason=fault.reason if fault else None,
        message=fault.message if fault else None,
    )
    await run.commit([record] if run.revision else [])  # `twoclocks plan` writes nothing to the sweep.
    return fault
