"""The log of patch runs, `receipts/` in the ledger, and the files that its records name by hash.

| `state`   | is committed                         | adds                                                  |
|-----------|--------------------------------------|-------------------------------------------------------|
| `answer`  | as soon as the model has replied     | `output_sha256` and the tokens                        |
| `receipt` | after applying, before any test runs | `patch_sha256`, `paths`, `apply_exit_code`, `apply_s` |
| `result`  | at the end                           | `outcome`, `layer`, `evidence`, the `suite_` columns  |

Each record repeats the columns of its run's earlier ones. A token count that the provider did not report is
null. `baseline`, `paths`, `files` and `notes` are JSON.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from twoclocks.clock import Clock
from twoclocks.errors import BadInput, LedgerDamaged
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Book, Log
from twoclocks.ledger.parquet import Layout, Row
from twoclocks.ledger.store import Store
from twoclocks.text import count, excerpt

LAYOUT = Layout(
    state=str,
    at=float,
    run_id=str,
    repository=str,
    branch=str,
    git_commit=str,
    test=str,
    baseline_sha256=str,
    baseline=str,
    model=str,
    served_model=str,
    files=str,
    prompt_sha256=str,
    output_sha256=str,
    prompt_tokens=int,
    completion_tokens=int,
    total_tokens=int,
    patch_sha256=str,
    paths=str,
    apply_exit_code=int,
    apply_s=float,
    protection=str,
    suite_exit_code=int,
    suite_overran=str,
    suite_s=float,
    suite_output_sha256=str,
    outcome=str,
    layer=str,
    evidence=str,
    notes=str,
    not_before=float,
)
_JSON = ("baseline", "paths", "files", "notes")
_FILES = "receipts/_files"

Receipt = dict[str, Any]
"""All that is known of one run, with its JSON columns read."""


class ReceiptBook(Book[None]):
    columns = None

    def __init__(self) -> None:
        self.runs: dict[str, Receipt] = {}

    def apply(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.runs[row["run_id"]] = {
                name: row.get(name) for name in LAYOUT.schema.names if name != "commit"
            } | {name: json.loads(row.get(name) or "null") for name in _JSON}

    def find(self, prefix: str) -> Receipt:
        found = [receipt for run_id, receipt in self.runs.items() if run_id.startswith(prefix)]
        if len(found) != 1:
            raise BadInput(
                f"{excerpt(prefix, 40)!r} starts the id of {count(len(found), 'patch run')}. "
                "`twoclocks patch --receipts` lists them."
            )
        return found[0]


async def open_receipts(store: Store) -> Log[ReceiptBook]:
    return await Log(LogFiles(store, "receipts", LAYOUT), ReceiptBook(), Clock()).open()


async def commit(log: Log[ReceiptBook], state: str, receipt: Receipt) -> Receipt:
    encoded = {name: json.dumps(receipt[name]) for name in _JSON if name in receipt}
    await log.append({**receipt, **encoded, "state": state, "at": Clock.wall()})
    return dict(log.book.runs[receipt["run_id"]])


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
