"""Format 1's spend logs. It kept one for each key, and an endpoint's account takes them all over."""

from collections import defaultdict

from twoclocks.calls.state import AccountState
from twoclocks.clock import Clock
from twoclocks.ledger import format1
from twoclocks.ledger.log import Log
from twoclocks.ledger.records import Record
from twoclocks.ledger.spend import AccountDetail, AccountRecord, spend_files
from twoclocks.ledger.store import subfolders


def merged(logs: dict[str, AccountState]) -> list[Record]:
    """Records that stand for these logs of one endpoint, by folder: their spend adds up, and the lowest limit holds."""
    settings = AccountDetail(name=None, reset_zone="UTC", limits=defaultdict(dict), merged=sorted(logs))
    for state in logs.values():
        settings["endpoint"] = state.settings["endpoint"]
        if state.settings["reset_zone"] != "UTC":
            settings["reset_zone"] = state.settings["reset_zone"]
        for scope, name, ceiling in state.limits():
            settings["limits"][scope][name] = min(ceiling, settings["limits"][scope].get(name, ceiling))
    settings["limits"] = dict(settings["limits"])
    return [*(record for state in logs.values() for record in state.summed()), AccountRecord(detail=settings)]


async def take_over(log: Log[AccountState], endpoint: str, clock: Clock) -> None:
    """Begin an empty account with its endpoint's old logs, in one commit, so that a kill leaves it undone or done.

    Each old log first gets a file of today's format. An older release then stops, rather than spend beside us.
    """
    store, old = log.files.store, dict[str, AccountState]()
    for folder in filter(format1.is_spend_folder, await log.io(subfolders, store, "spend")):
        other = await Log(spend_files(store, folder), AccountState(), clock).open()
        if other.state.settings["endpoint"] == endpoint:
            await other.append(AccountRecord(at=clock.wall(), detail=other.state.settings))
            old[folder] = other.state
    if old:
        await log.transact(lambda: [] if log.commits else merged(old))
