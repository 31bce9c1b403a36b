"""A store in memory that fails as real ones do, and a codec that costs less than Parquet."""

import copy
import json
import os
from collections import defaultdict

from twoclocks.errors import LedgerUnwritable, StoreUnavailable
from twoclocks.ledger import parquet
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.records import Layout
from twoclocks.ledger.spend import LAYOUT as SPEND
from twoclocks.ledger.sweeps import LAYOUT as SWEEP


class Disk:
    """A faultless store. `commits` and `rows` hold what each log has on it, decoded from the bytes written."""

    address = "memory"

    def __init__(self):
        self.folders = defaultdict(dict)
        self.commits = defaultdict(list)
        self.rows = defaultdict(list)
        self.full_until = 0.0

    def get(self, path):
        folder, _, name = path.rpartition("/")
        return self.folders[folder].get(name)

    def create(self, path, data):
        folder, _, name = path.rpartition("/")
        if name in self.folders[folder]:
            return False
        self.folders[folder][name] = data
        if name[0].isdigit() and not folder.endswith("_checkpoints"):
            rows = list(self.files(folder).rows(paths=[path]))
            self.commits[folder].append(rows)
            self.rows[folder] += rows
        return True

    def list(self, folder):
        inside = {
            f"{path.split('/')[1]}/": 0
            for path in self.folders
            if path.rpartition("/")[0] == folder == "spend"
        }
        return inside | {name: len(data) for name, data in self.folders[folder].items()}

    def files(self, folder):
        return LogFiles(self, folder, SPEND if folder.startswith("spend/") else SWEEP)

    def logs(self, kind):
        return {folder: rows for folder, rows in self.rows.items() if folder.startswith(kind) and rows}


class FaultyStore:
    """One process's way to the disk. `flaky` is the share of operations that go wrong."""

    address = Disk.address

    def __init__(self, world, disk, flaky):
        self.world, self.disk, self.flaky = world, disk, flaky
        self.down_until = 0.0

    def _fails(self, fault):
        failed = self.world.chance(self.flaky)
        self.world.counts[fault] += failed
        return failed

    def _reach(self):
        if self.world.now < self.down_until or self._fails("failed store operations"):
            raise StoreUnavailable("The store cannot be reached.")

    def get(self, path):
        self._reach()
        return self.disk.get(path)

    def create(self, path, data):
        self._reach()
        world = self.world
        if world.now < self.disk.full_until:
            raise LedgerUnwritable("No space left on device.")
        if self._fails("writes that land late"):
            world.at(world.now + world.random.uniform(0, 2), lambda: self.disk.create(path, data))
            raise StoreUnavailable("The write timed out.")
        created = self.disk.create(path, data)
        if self._fails("lost acknowledgements"):
            raise StoreUnavailable("The connection was reset.")
        return created

    def list(self, folder):
        self._reach()
        listed = self.disk.list(folder)
        if len(listed) > 1 and self._fails("listings that miss a file"):
            del listed[self.world.random.choice(sorted(listed))]
        return listed


def as_row(layout, record):
    """What a reader of the Parquet file would get."""
    row = dict.fromkeys(layout.schema.names) | {layout.kind_column: record.KIND}
    for name in record.__dataclass_fields__.keys() - {"KIND"}:
        value = getattr(record, name)
        row[name] = json.dumps(value) if isinstance(value, dict | list) else value
    return row


def cheap_codec():
    """Replacements, as (owner, name, value). A file's bytes are only a name for its records."""
    kept = {}

    def encode(batches):
        kept[data := os.urandom(12)] = [copy.copy(record) for batch in batches for record in batch]
        return data

    def rows(files, columns=None, paths=None):
        return (as_row(files.layout, record) for record in files.records(paths))

    return [
        (Layout, "batches", lambda layout, records, every_column: [records]),
        (Layout, "records", lambda layout, records: map(copy.copy, records)),
        (parquet, "encode", encode),
        (parquet, "decode", lambda data, name, layout, columns: [kept[data]]),
        (parquet, "joined", list),
        (LogFiles, "rows", rows),
    ]
