"""The ledger as a worker's token sees it: the logs of its runs, and only such records as a run writes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from twoclocks.control.grants import Grant
from twoclocks.errors import LedgerError
from twoclocks.ledger import calls, parquet
from twoclocks.ledger.blobs import content_hash
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import COMMITS_PER_CHECKPOINT
from twoclocks.ledger.records import Record
from twoclocks.ledger.spend import account_folder
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import PlanRecord, sweep_files
from twoclocks.patch import receipts
from twoclocks.probe import records as probes
from twoclocks.triage import records as triages

_FILE_OF_A_LOG = re.compile(r"(.+?)(?:/(?:_checkpoints|_blobs))?(?:/(?:[\d-]+\.parquet|[0-9a-f]{64}))?")
_COMMIT = re.compile(r"(.+)/(\d{10})\.parquet")
_CHECKPOINT = re.compile(r"(.+)/_checkpoints/(\d{10})-(\d{10})-\d+\.parquet")
_BY_HASH = re.compile(r"(.+)/(_blobs|_files)/([0-9a-f]{64})")
_READS = re.compile(r"reads/\w+(/\w+)?")
"""Notes of the files that a function has read. They are found by the hash of its code."""


class Forbidden(LedgerError):
    """A token has asked for what its runs do not need."""


@dataclass(frozen=True)
class _Appendable:
    """A log that a token may append to. `fault` says what is wrong with one commit's records, if anything."""

    files: LogFiles
    fault: Callable[[Sequence[Record]], str | None] = lambda records: None


class TokenStore:
    """A `Store` that refuses whatever the `grants` do not name. With none, a worker can still compare its host."""

    def __init__(self, store: Store, grants: Sequence[Grant]) -> None:
        self.address, self._store, self._grants = store.address, store, grants
        self._readable = {"probes"}
        for grant in grants:
            self._readable.update(grant.reads)
            self._readable.update(
                f"spend/{account_folder(e.identity, e.account)}" for e in grant.calls.endpoints
            )

    def _may_read(self, path: str) -> bool:
        if path.startswith("deleted/"):
            return any(re.fullmatch(rf"deleted/{re.escape(log)}(/\d+)?", path) for log in self._readable)
        if path.startswith("spend/") and any(grant.calls.own_endpoints for grant in self._grants):
            return True
        if _READS.fullmatch(path):
            return any(grant.plan for grant in self._grants)
        if (found := _BY_HASH.fullmatch(path)) and found[2] == "_files":
            return found[1] in self._readable
        found = _FILE_OF_A_LOG.fullmatch(path)
        # A sweep's own name may look like a file's.
        return path in self._readable or bool(found and found[1] in self._readable)

    def get(self, path: str) -> bytes | None:
        if not self._may_read(path):
            raise Forbidden(f"A worker's token may not read {path}. It opens only the logs of its open runs.")
        return self._store.get(path)

    def list(self, folder: str) -> dict[str, int]:
        if folder in ("sweeps", "control"):
            entries = self._store.list(folder)
            return {name: size for name, size in entries.items() if f"{folder}/{name[:-1]}" in self._readable}
        if not self._may_read(folder):
            raise Forbidden(
                f"A worker's token may not list {folder}. It opens only the logs of its open runs."
            )
        return self._store.list(folder)

    def create(self, path: str, data: bytes) -> bool:
        if (found := _CHECKPOINT.fullmatch(path)) and (logs := self._appendable(found[1])):
            return self._checkpoint(logs[0].files, int(found[2]), int(found[3]))
        if (found := _COMMIT.fullmatch(path)) and (logs := self._appendable(found[1])):
            return self._commit(logs, int(found[2]), data)
        if (
            (found := _BY_HASH.fullmatch(path))
            and self._appendable(found[1])
            and found[3] == content_hash(data)
        ):
            return self._store.create(path, data)
        if (found := _READS.fullmatch(path)) and found[1] and self._may_read(path):
            return self._store.create(path, data)
        raise Forbidden(f"A worker's token may not write {path}.")

    def _commit(self, logs: Sequence[_Appendable], number: int, data: bytes) -> bool:
        files = logs[0].files
        path = files.commit_path(number)
        if self._store.get(path) is not None:
            return False
        if number != 1 and self._store.get(files.commit_path(number - 1)) is None:
            raise Forbidden(f"{path} would leave a gap in its log.")
        try:
            records = [record for table in files.decode(path, data) for record in files.layout.records(table)]
            rows = sum(len(table) for table in files.decode(path, data, [files.layout.kind_column]))
            faults = [
                log.fault(records) if len(records) == rows else "a record's kind is unknown" for log in logs
            ]
        except (AttributeError, KeyError, TypeError, ValueError):
            faults = ["its records are not whole"]
        if all(faults):
            raise Forbidden(f"A worker's token may not write {path}: {faults[0]}.")
        return self._store.create(path, data)

    def _checkpoint(self, files: LogFiles, first: int, last: int) -> bool:
        """Readers take a checkpoint in place of its commits, so it is made here from those."""
        if not 0 <= last - first < COMMITS_PER_CHECKPOINT:
            raise Forbidden(f"A checkpoint stands for at most {COMMITS_PER_CHECKPOINT} commits.")
        commits = files.fetch([files.commit_path(number) for number in range(first, last + 1)])
        path = files.checkpoint_path(first, last, sum(map(len, commits)))
        tables = (table for data in commits for table in files.decode(path, data))
        return self._store.create(path, parquet.encode(parquet.joined(tables)))

    def _appendable(self, folder: str) -> Sequence[_Appendable]:
        """One for each of the token's runs that writes this log."""
        hosts = _Appendable(LogFiles(self._store, "probes", probes.LAYOUT), _only(probes.WorkerRecord))
        logs = [hosts, *(log for grant in self._grants for log in self._logs_of(grant))]
        return [log for log in logs if log.files.folder == folder]

    def _logs_of(self, grant: Grant) -> Sequence[_Appendable]:
        store = self._store
        if plan := grant.plan:
            files = sweep_files(store, plan.name)
            return [_Appendable(files, lambda records: plan.fault(records, _revision(files, records)))]
        if name := grant.triage:
            steps = _only(triages.StepRecord, triages.WaitingRecord)
            return [
                _Appendable(LogFiles(store, f"triages/{name}", triages.LAYOUT), steps),
                _Appendable(LogFiles(store, f"triages/{name}/_calls", calls.LAYOUT)),
            ]
        if run := grant.patch:

            def of_another_run(records: Sequence[Record]) -> str | None:
                own = all(isinstance(r, receipts.PatchRecord) and r.run_id == run for r in records)
                return None if own else "it is about another run"

            return [
                _Appendable(LogFiles(store, "receipts", receipts.LAYOUT), of_another_run),
                _Appendable(LogFiles(store, f"receipts/_calls/{run}", calls.LAYOUT)),
            ]
        results = _only(probes.ProbeRecord, probes.MissedRecord)
        return [_Appendable(LogFiles(store, "probes", probes.LAYOUT), results)] if grant.probes else []


def _only(*kinds: type[Record]) -> Callable[[Sequence[Record]], str | None]:
    return lambda records: None if all(type(r) in kinds for r in records) else "no run writes such a record"


def _revision(files: LogFiles, records: Sequence[Record]) -> int | None:
    """The log's latest revision. It is read only for a commit that holds a plan."""
    if not any(isinstance(record, PlanRecord) for record in records):
        return None
    rows = files.rows(["state", "revision"])
    return max((row["revision"] for row in rows if row["state"] == PlanRecord.KIND), default=0)
