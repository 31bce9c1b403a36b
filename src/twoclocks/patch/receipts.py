"""The log of patch runs, `receipts/` in the ledger, and the files that its records name by hash."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from twoclocks.clock import Clock
from twoclocks.errors import BadInput, LedgerDamaged
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log, LogState
from twoclocks.ledger.records import Layout, Record
from twoclocks.ledger.store import Store
from twoclocks.text import count, excerpt


@dataclass(kw_only=True, slots=True)
class PatchRecord(Record):
    """All that is known of one patch run so far. A token count that the provider did not report is null."""

    run_id: str
    repository: str | None = None
    branch: str | None = None
    git_commit: str | None = None
    test: str | None = None
    baseline_sha256: str | None = None
    baseline: dict[str, Any] | None = None
    model: str | None = None
    served_model: str | None = None
    files: list[str] | None = None
    prompt_sha256: str | None = None
    output_sha256: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    patch_sha256: str | None = None
    paths: list[str] | None = None
    apply_exit_code: int | None = None
    apply_s: float | None = None
    protection: str | None = None
    suite_exit_code: int | None = None
    suite_overran: str | None = None
    suite_s: float | None = None
    suite_output_sha256: str | None = None
    outcome: str | None = None
    layer: str | None = None
    evidence: str | None = None
    notes: list[str] | None = None
    not_before: float | None = None


class RepliedRecord(PatchRecord):
    """The record of the reply, committed at once. It adds `output_sha256` and the tokens."""

    KIND = "answer"


class ReceiptRecord(PatchRecord):
    """The record of applying, before any test runs. It adds `patch_sha256`, `paths` and the `apply_` fields."""

    KIND = "receipt"


class ResultRecord(PatchRecord):
    """The record of the end. It adds `outcome`, `layer`, `evidence` and the `suite_` fields."""

    KIND = "result"


LAYOUT = Layout("state", RepliedRecord, ReceiptRecord, ResultRecord)
_FILES = "receipts/_files"

Receipt = dict[str, Any]
"""A run's latest record, as `--json` prints it."""


class Receipts(LogState):
    """The latest record of each patch run."""

    def __init__(self) -> None:
        self.runs: dict[str, Receipt] = {}

    def apply(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, PatchRecord):
                self.runs[record.run_id] = {"state": record.KIND} | asdict(record)
                del self.runs[record.run_id]["commit"]

    def find(self, prefix: str) -> Receipt:
        found = [receipt for run_id, receipt in self.runs.items() if run_id.startswith(prefix)]
        if len(found) != 1:
            raise BadInput(
                f"{excerpt(prefix, 40)!r} starts the id of {count(len(found), 'patch run')}. "
                "`twoclocks patch --receipts` lists them."
            )
        return found[0]


async def open_receipts(store: Store) -> Log[Receipts]:
    return await Log(LogFiles(store, "receipts", LAYOUT), Receipts(), Clock()).open()


async def commit(log: Log[Receipts], kind: type[PatchRecord], receipt: Receipt) -> Receipt:
    columns = {name: value for name, value in receipt.items() if name not in ("state", "at")}
    await log.append(kind(at=Clock.wall(), **columns))
    return dict(log.state.runs[receipt["run_id"]])


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def keep(store: Store, data: bytes) -> str:
    """Store a file under its hash, and give the hash."""
    store.create(f"{_FILES}/{(digest := sha256(data))}", data)
    return digest


def address(store: Store, digest: str) -> str:
    return f"{store.address}/{_FILES}/{digest}"


def kept(store: Store, digest: str) -> bytes:
    data = store.get(f"{_FILES}/{digest}")
    if data is None or sha256(data) != digest:
        raise LedgerDamaged(
            f"{address(store, digest)} is missing or changed. Restore it from a copy of the ledger."
        )
    return data


def differences(first: Receipt, second: Receipt) -> dict[str, list[Any]]:
    """Each field that differs, with both values. The host baseline is compared fact by fact."""
    a, b = (dict(_flat(receipt)) for receipt in (first, second))
    return {name: [a.get(name), b.get(name)] for name in a | b if a.get(name) != b.get(name)}


def _flat(fields: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for name, value in fields.items():
        yield from _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
