"""Calls reserve while they wait for a slot, unless a limit is declared."""

import asyncio
import itertools

import pytest

from engine import case_calls, failure, on_cases, plan_of, records, until, work
from twoclocks.calls.book import Use
from twoclocks.calls.meter import Meter
from twoclocks.providers.config import Endpoint


def test_a_result_and_the_next_intent_share_a_commit(witness):
    async def answer_once_the_next_is_reserved(run):
        meter = run.lines["a"].meter
        send = run.caller.transport.send

        async def held(*call):
            await meter.log.flush()
            return await send(*call)

        run.caller.transport.send = held

    asyncio.run(work(plan_of(witness.url, 6), during=answer_once_the_next_is_reserved, concurrency=1))
    results, intents = ([row["commit"] for row in records(state)] for state in ("terminal", "intent"))
    assert results[:-1] == intents[1:]


@pytest.mark.parametrize(("limits", "reserved"), [({}, 4), ({"requests_per_day": 100}, 2)])
def test_only_unlimited_calls_reserve_early_and_unsent_ones_give_it_back(witness, limits, reserved):
    witness.override = on_cases(lambda model, prompt: failure(429, "limit on requests per day reached"))
    plan = plan_of({"url": witness.url, "limits": limits}, 20)
    run = asyncio.run(work(plan, concurrency=2, cases_per_task=20))
    meter = run.lines["a"].meter
    spend = list(meter.log.files.rows())
    first_case = next(row["commit"] for row in spend if row["purpose"] == "case")
    before_a_reply = itertools.takewhile(
        lambda row: row["kind"] == "reserve", (row for row in spend if row["commit"] >= first_case)
    )
    assert len(list(before_a_reply)) == reserved
    assert not meter.book.open
    cases = [use for (*_, purpose), use in meter.book.totals.items() if purpose == "case"]
    assert cases == [Use(requests=witness.stats()["refused"])]


def test_a_cap_that_another_process_declares_holds_back_calls_that_reserved_early(witness):
    witness.holds = lambda number: True

    async def declare(run):
        await until(lambda: case_calls(witness) == 4)
        await run.lines["a"].meter.log.flush()
        endpoint = Endpoint(url=witness.url, limits={"requests_per_day": 7})
        other = Meter(run.caller.store, endpoint, run.clock, None)
        await other.log.open()
        await other.declare(endpoint)
        witness.holds = None

    asyncio.run(work(plan_of(witness.url, 20), during=declare, concurrency=4, cases_per_task=20))
    assert witness.stats()["served"] == 7
