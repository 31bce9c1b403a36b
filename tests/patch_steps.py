"""The patch flow's steps without Prefect. As a script: `patch_steps.py LEDGER JOB_JSON` prints the receipt."""

import asyncio
import json
import os
import sys

from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.ledger.store import open_store
from twoclocks.patch.job import PatchJob
from twoclocks.patch.receipts import keep
from twoclocks.patch.run import patching


def run_patch(ledger, diff=None, after_receipt=lambda lease: None, **job):
    store = open_store(ledger)
    job = PatchJob(**job, diff=diff and keep(store, diff.encode()))

    async def steps():
        lease = Lease(Clock())
        async with calling(store, lease) as caller, patching(job, os.urandom(8).hex(), caller) as run:
            for name, step in run.steps():
                await step()
                if name == "apply_with_receipt":
                    after_receipt(lease)
            return run.receipt

    return asyncio.run(steps())


if __name__ == "__main__":
    print(json.dumps(run_patch(sys.argv[1], **json.loads(sys.argv[2]))))
