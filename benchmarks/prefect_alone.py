"""The floor that Prefect sets: a flow of empty task runs, with no twoclocks code.

`python benchmarks/prefect_alone.py COUNT AT_ONCE` uses the server at PREFECT_API_URL. compare.py runs it.
"""

import asyncio
import logging
import sys

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker


@task(cache_policy=NO_CACHE)
async def empty() -> None:
    pass


@flow
async def empty_tasks(count: int, at_once: int) -> None:
    left = iter(range(count))

    async def take_turns() -> None:
        for _ in left:
            await empty()

    await asyncio.gather(*(take_turns() for _ in range(at_once)))


if __name__ == "__main__":
    for console in logging.getLogger().handlers:  # As in a sweep, logs go only to the server.
        console.setLevel(logging.WARNING)
    asyncio.run(empty_tasks(*map(int, sys.argv[1:])))
    EventsWorker.drain_all()
    APILogWorker.drain_all()
