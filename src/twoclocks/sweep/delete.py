"""Deleting sweeps. What they spent stays on their accounts."""

import asyncio
import contextlib
import os
import time

from twoclocks.calls.meter import Meter
from twoclocks.calls.spend import read_accounts
from twoclocks.calls.state import AccountState, most_used_under
from twoclocks.clock import Clock
from twoclocks.durations import format_duration
from twoclocks.errors import BadInput, LedgerDamaged, NoSuchSweep
from twoclocks.home import up_record
from twoclocks.ledger import deletion
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.store import RemovingStore, Store, open_store
from twoclocks.ledger.sweeps import IDLE_MARKS, sweep_files
from twoclocks.process import is_alive
from twoclocks.providers.config import Endpoint
from twoclocks.results.runs import lost_runs, read_runs
from twoclocks.results.table import read_table
from twoclocks.sweep.state import SweepState

SILENT_S = 900.0
"""A run on another machine is taken for dead once its sweep has had no record for this long."""


def removing_store(store: Store) -> RemovingStore:
    """The store itself or, for this machine's own `twoclocks up`, the one that it serves."""
    if (up := up_record()) and store.address == up["url"]:
        store = open_store(up["ledger"])
    if not isinstance(store, RemovingStore):
        raise BadInput(
            f"Nothing can be deleted through {store.address}, since every worker knows its secret. "
            "Run this command on the machine of `twoclocks up`, or give --ledger the bucket behind it."
        )
    return store


def refuse_if_running(files: LogFiles) -> None:
    """Raise `BadInput` if a run may still be at work. No run can open a sweep that cannot be read."""
    try:
        table = read_table(files)
    except (LedgerDamaged, NoSuchSweep):
        return
    runs, silent_s = read_runs(table), max(time.time() - float(table.records["at"].max()), 0)
    lost = lost_runs(runs)
    for run in runs:
        if run["ended"] or run["run"] in lost:
            continue
        if alive := is_alive(run.get("process")):
            raise BadInput(
                f"{files.name} is running, in process {run['process']['pid']}. Stop it, or add --force."
            )
        if alive is None and silent_s < SILENT_S:
            raise BadInput(
                f"{files.name} may be running on another machine: its last record is {format_duration(silent_s)} "
                f"old. Stop it, wait until that is {format_duration(SILENT_S)}, or add --force."
            )


async def delete_sweeps(store: RemovingStore, names: list[str]) -> None:
    """Each step may be repeated, so the same call finishes a deletion that was cut off."""
    for name in names:
        deletion.mark_deleted(store, sweep_files(store, name).folder)
    await asyncio.sleep(deletion.NOTICE_S)
    accounts = read_accounts(store)
    for name in names:
        files = sweep_files(store, name)
        for account in accounts:
            if any(reserved.sweep == name for reserved in account.open.values()):
                await _settle(files, account)
        for mark in store.list(IDLE_MARKS):
            if mark.rpartition(".")[0] == name:
                store.remove(f"{IDLE_MARKS}/{mark}")
        deletion.remove_marked(store, files.folder)


async def _settle(files: LogFiles, account: AccountState) -> None:
    """Close the reservations that dead runs left open, while the log still says what they used.

    A new sweep of the same name would otherwise find no call under them, and give all of it back.
    """
    endpoint = Endpoint.model_construct(id=account.settings["endpoint"], account=account.settings["name"])
    meter = await Meter(files.store, endpoint, Clock(), os.urandom(6).hex(), None).open()
    reserved = [record for record in meter.state.open.values() if record.sweep == files.name]
    used = {record.attempt_id: most_used_under(record) for record in reserved}
    with contextlib.suppress(LedgerDamaged):
        state = SweepState()
        state.apply(files.records(files.listing(even_if_marked=True).paths))
        if state.plan:
            used = {record.attempt_id: state.used_under(record) for record in reserved}
    await meter.settle_dead(used)
