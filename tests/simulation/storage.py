"""A store in memory that fails as real ones do, and a codec that costs less than Parquet."""

import os
from collections import defaultdict

from twoclocks.calls.book import LAYOUT as SPEND
from twoclocks.errors import LedgerUnwritable, StoreUnavailable
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.parquet import Layout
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
        if not folder.endswith("_checkpoints"):
            rows = list(self.files(folder).rows(paths=[path]))
            self.commits[folder].append(rows)
            self.rows[folder] += rows
        return True

    def list(self, folder):
        return {name: len(data) for name, data in self.folders[folder].items()}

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


class _Batch(list):
    def get_total_buffer_size(self):
        return 0

    def to_pylist(self):
        return [dict(row) for row in self]


def cheap_codec():
    """Replacements, as (owner, name, value). A file's bytes are only a name for its rows."""
    kept = {}
    nulls = {layout: dict.fromkeys(layout.schema.names) for layout in (SPEND, SWEEP)}

    def batches(layout, rows):
        columns = nulls[layout]
        return [_Batch(columns | {name: row[name] for name in row if name in columns} for row in rows)]

    def encode(layout, batches):
        kept[data := os.urandom(12)] = [row for batch in batches for row in batch]
        return data

    def decode(layout, data, name, columns=None):
        yield _Batch(({name: row[name] for name in columns} for row in kept[data]) if columns else kept[data])

    return [(Layout, function.__name__, function) for function in (batches, encode, decode)]
