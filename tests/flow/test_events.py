"""The broker of our Prefect servers loses no task run, and never blocks the server itself."""

import os
import subprocess
import sys

SCRIPT = """
import asyncio
from prefect.events import Event
from prefect.server.utilities.messaging.memory import MemoryMessage
from twoclocks.control.server import LosslessTopic

def message(**labels):
    event = Event(event="e", resource={"prefect.resource.id": "r", **labels})
    return MemoryMessage(event.model_dump_json(), {})

async def main():
    topic, task_run = LosslessTopic("t"), message(**{"prefect.orchestration": "client"})
    subscription = topic.subscribe()

    async def flood():
        for _ in range(12_000):
            await topic.publish(task_run)

    flooding = asyncio.create_task(flood())
    await asyncio.sleep(0.05)
    assert not flooding.done()
    await asyncio.wait_for(topic.publish(message()), 30)
    for _ in range(12_001):
        await asyncio.wait_for(subscription.get(), 30)

asyncio.run(main())
"""


def test_a_client_waits_for_room_and_the_servers_own_event_does_not(tmp_path):
    env = os.environ | {"PREFECT_HOME": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
