"""The sweep flow's steps without Prefect: the production code, over real HTTP and a real ledger."""

import asyncio
import json
import math
import time
from pathlib import Path

from twoclocks.calls.caller import calling
from twoclocks.cases.source import cases_from_rows
from twoclocks.clock import Clock, Lease
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import sweep_files
from twoclocks.results.summary import summarize
from twoclocks.sweep.book import SweepBook
from twoclocks.sweep.dispatch import defer_all, dispatch
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.preflight import preflight
from twoclocks.sweep.reconcile import reconcile
from twoclocks.sweep.run import SweepRun
from twoclocks.sweep.settle import settle_all
from twoclocks.sweep.spec import RunOptions, SweepSpec
from witness import arithmetic_cases


def plan_of(url, cases=8, **settings):
    defaults = {
        "name": "s",
        "cases": "rows",
        "endpoint": url,
        "variants": {"a": "a"},
        "params": {"max_tokens": 16},
    }
    spec = SweepSpec.model_validate(defaults | settings)
    rows = arithmetic_cases(cases) if isinstance(cases, int) else cases
    return make_plan(spec, Path.cwd(), cases_from_rows(rows))


async def work(plan, store=None, during=None, **options):
    """`during(run)` runs beside the dispatcher. If it returns True, the run is cut off as by a kill."""
    options = RunOptions(**options)
    lease = Lease(Clock(), time.monotonic() + (options.lease or math.inf), options.margin)
    async with calling(
        store or open_store(), lease, label=options.label, concurrency=options.concurrency
    ) as caller:
        run = SweepRun(plan, options, caller)
        await run.open()
        await run.claim("twoclocks sweep s.yaml")
        await reconcile(run)
        if fault := await preflight(run):
            await defer_all(run, fault)
            return run
        dispatching = asyncio.create_task(dispatch(run, lambda units: settle_all(run, units)))
        if during and await during(run):
            dispatching.cancel()
            await asyncio.wait([dispatching])
            await run.log.flush()
            return run
        await dispatching
        await run.end("")
        return run


def sweep(plan, store=None, during=None, **options):
    return summarize(asyncio.run(work(plan, store, during, **options)).log.files)


def files(name="s"):
    return sweep_files(open_store(), name)


def records(state, name="s"):
    return [row for row in files(name).rows() if row["state"] == state]


def with_log(action, name="s"):
    async def main():
        return await action(await Log(files(name), SweepBook(), Clock()).open())

    return asyncio.run(main())


def case_calls(witness):
    return sum(calls for (_, prompt), calls in witness.served.items() if "What is" in prompt)


def reply(status, body, **headers):
    return (
        status,
        {name.replace("_", "-"): value for name, value in headers.items()},
        json.dumps(body).encode(),
    )


def answer(text, finish="stop", tokens=10, model="a"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"prompt_tokens": 9, "completion_tokens": tokens - 9, "total_tokens": tokens}
    return reply(200, {"model": model, "choices": [choice], "usage": usage})


def failure(status, message, **headers):
    return reply(status, {"error": {"message": message}}, **headers)


def on_cases(respond):
    """An override for the witness that leaves the preflight alone."""
    return lambda model, prompt: respond(model, prompt) if "What is" in prompt else None


async def until(check):
    while not check():
        await asyncio.sleep(0.005)
