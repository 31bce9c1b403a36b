"""The production engine without Prefect, over real HTTP and a real ledger."""

import asyncio
import json
import math
import time
from pathlib import Path

from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.cases.source import cases_from_rows
from twoclocks.clock import Clock
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import Origin, sweep_files
from twoclocks.process import this_process
from twoclocks.results.summary import summarize
from twoclocks.sweep.engine import Steps, work_on
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import checked_options
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.state import SweepState
from witness import arithmetic_cases


def plan_of(url, cases=8, ledger=None, **settings):
    defaults = {
        "name": "s",
        "cases": "rows",
        "endpoint": url,
        "variants": {"a": "a"},
        "params": {"max_tokens": 16},
    }
    spec = SweepSpec.model_validate(defaults | settings)
    rows = arithmetic_cases(cases) if isinstance(cases, int) else cases
    return make_plan(spec, Path.cwd(), cases_from_rows(rows), ledger)


class Watched(Steps):
    """Runs `during(run)` from the first attempt on. If it returns True, the run is cut off as by a kill."""

    def __init__(self, during):
        self.during, self.watching, self.task = during, None, None

    async def claimed(self, run):
        self.sweep_run = run

    async def run(self, name, step):
        result = await step()
        if name == "feasibility_check" and self.during:
            self.watching = asyncio.create_task(self._watch())
        return result

    async def _watch(self):
        if await self.during(self.sweep_run):
            self.task.cancel()


async def work(plan, store=None, during=None, **options):
    options, steps = checked_options(options, "The options"), Watched(during)
    lease = Lease(Clock(), time.monotonic() + (options.lease or math.inf), options.margin)
    origin = Origin(command="twoclocks sweep s.yaml", ledger=None, submitted=False)
    job = Job(plan, options, origin, process=this_process())
    async with calling(
        store or open_store(), lease, label=options.label, concurrency=options.concurrency
    ) as caller:
        steps.task = asyncio.create_task(work_on(job, caller, steps))
        await asyncio.wait([steps.task])
        if steps.watching:
            await steps.watching
        if steps.task.cancelled():
            await steps.sweep_run.log.submit([])
        else:
            steps.task.result()
        return steps.sweep_run


def sweep(plan, store=None, during=None, **options):
    return summarize(asyncio.run(work(plan, store, during, **options)).log.files)


def files(name="s"):
    return sweep_files(open_store(), name)


def records(state, name="s"):
    return [row for row in files(name).rows() if row["state"] == state]


def with_log(action, name="s"):
    async def main():
        return await action(await Log(files(name), SweepState(), Clock()).open())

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
