"""`--reuse` and `--reuse-if-exists`: the sweep whose answers a run may take, and what the run says of it."""

from twoclocks.clock import Clock
from twoclocks.errors import NoSuchSweep
from twoclocks.ledger.log import Log
from twoclocks.ledger.sweeps import existing_sweep
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.state import SweepState
from twoclocks.sweep.stored import StoredOutputs, SweepLog
from twoclocks.text import count


async def open_reused(own: SweepLog, options: RunOptions, clock: Clock) -> SweepLog | None:
    if not (name := options.reuse or options.reuse_if_exists):
        return None
    try:
        files = await own.io(existing_sweep, own.files.store, name)
    except NoSuchSweep:
        if options.reuse:
            raise
        return None
    return await Log(files, SweepState(), clock).open()


def reuse_note(options: RunOptions, stored: StoredOutputs, unfinished: list[Unit]) -> str | None:
    """How much of this run's work the other sweep has paid for."""
    if not (name := options.reuse or options.reuse_if_exists) or not unfinished:
        return None
    if (reused := stored.reusable(unfinished)) is None:
        return f"There is no sweep named {name} yet, so nothing is reused."
    why = "" if reused else " An answer is reused only for the same case id, repeat, endpoint and request."
    return (
        f"Reusing the answers of {name} for {reused:,} of {count(len(unfinished), 'unit')} left to do.{why}"
    )
