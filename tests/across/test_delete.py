"""`twoclocks delete`, the dates of `list`, and what `--reuse` says."""

import asyncio
import json
import os
import pty
import shutil
import subprocess
import sys
import time

import pytest

from engine import case_calls, plan_of, sweep, until, work
from inprocess import twoclocks
from ledgers import Sweep
from manual import ROOT
from twoclocks.calls.spend import read_accounts, read_spend
from twoclocks.errors import LedgerError
from twoclocks.ledger import deletion
from twoclocks.ledger.folder import FolderStore
from twoclocks.ledger.store import open_store
from twoclocks.sweep.delete import delete_sweeps
from twoclocks.sweep.engine import Steps


@pytest.fixture(autouse=True)
def short_notice(monkeypatch):
    monkeypatch.setattr(deletion, "LOOK_EVERY_S", 0)
    monkeypatch.setattr(deletion, "NOTICE_S", 0)


def names():
    return [found["sweep"] for found in twoclocks("list", "--json").json["sweeps"]]


def spent(store=None):
    spend = read_spend(store or open_store(), time.time())
    return spend["requests"], spend["tokens"]


def test_delete_asks_first_leaves_the_spend_and_frees_the_name(witness):
    for name in ("s", "s.1"):
        sweep(plan_of(witness.url, name=name))
    store, before = open_store(), spent()
    for mark in ("s.9", "s.1.9"):
        store.create(f"control/idle/{mark}", b"")
    started = twoclocks("list", "--json").json["sweeps"][0]["started_at"]
    assert time.strftime("%Y-%m-%d %H:%M", time.gmtime(started)) in twoclocks("list").out
    assert "--yes" in twoclocks("delete", "s", status=2).err
    assert "no sweep named 'x'" in twoclocks("delete", "s", "x", "--yes", status=2).err
    ours, theirs = pty.openpty()
    with open(theirs) as terminal, open(ours, "w", buffering=1) as keys:
        keys.write("\nYes\n")
        assert "Nothing was deleted" in twoclocks("delete", "s", stdin=terminal, status=1).out
        assert names() == ["s", "s.1"]
        assert twoclocks("delete", "s", "--json", stdin=terminal).json["deleted"] == ["s"]
    assert (names(), spent(), os.listdir(f"{store.address}/sweeps")) == (["s.1"], before, ["s.1"])
    assert list(store.list("control/idle")) == ["s.1.9"]
    again = sweep(plan_of(witness.url, name="s"))
    assert (again["runs"], again["complete"], case_calls(witness)) == (1, True, 24)


def test_a_running_sweep_is_refused_and_a_forced_one_writes_nothing_into_its_successor(witness):
    witness.latency_s = 0.05

    async def delete_it(run):
        await until(lambda: case_calls(witness))
        assert f"in process {os.getpid()}" in (await command("delete", "s", "--yes", status=2)).err
        await command("delete", "s", "--yes", "--force")
        await work(plan_of(witness.url, 3))

    def command(*words, **options):
        return asyncio.to_thread(twoclocks, *words, **options)

    with pytest.raises(LedgerError, match="was deleted while this run worked"):
        sweep(plan_of(witness.url, 2000), during=delete_it, concurrency=1)
    assert twoclocks("summary", "s", "--json").json["scheduled"] == 3
    assert twoclocks("audit", "s").status == 0


def test_a_run_elsewhere_is_taken_for_dead_only_after_a_long_silence():
    for name, age_s in (("recent", 60), ("silent", 1000)):
        log = Sweep(open_store().address, 2, name=name)
        for row in log.rows:
            row["at"] = time.time() - age_s
        log.commit()
    assert "may be running on another machine" in twoclocks("delete", "recent", "--yes", status=2).err
    twoclocks("delete", "silent", "--yes")
    assert names() == ["recent"]


def test_what_a_killed_run_used_stays_spent_when_its_name_is_used_again(witness):
    witness.latency_s = 0.02
    script = f"import engine; engine.sweep(engine.plan_of({witness.url!r}, 2000), concurrency=1)"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], env=env) as run:
        asyncio.run(until(lambda: case_calls(witness) > 4 or run.poll() is not None))
        run.kill()
    assert any(account.open for account in read_accounts(open_store()))
    twoclocks("delete", "s", "--yes")
    assert not any(account.open for account in read_accounts(open_store()))
    sweep(plan_of(witness.url, 2))
    assert 0 <= spent()[0] - sum(witness.served.values()) <= 2, "an intent may not have been sent yet"


class Killed(Exception):
    pass


class DyingStore(FolderStore):
    writes_left = 0

    def _write(self):
        self.writes_left -= 1
        if self.writes_left < 0:
            raise Killed

    def create(self, path, data):
        self._write()
        return super().create(path, data)

    def remove(self, path):
        self._write()
        super().remove(path)


def test_a_deletion_cut_off_at_any_write_shows_no_part_of_the_sweep_and_can_be_finished(tmp_path):
    outcomes = set()
    for writes in range(1, 100):
        ledger = shutil.copytree(ROOT / "tests/fixtures/format1/killed/ledger", tmp_path / str(writes))
        store = DyingStore(ledger)
        store.writes_left = writes
        try:
            asyncio.run(delete_sweeps(store, ["killed"]))
            break
        except Killed:
            shown = twoclocks("summary", "killed", "--ledger", ledger, status=2).err
        if "partly deleted" in shown:
            twoclocks("delete", "killed", "--yes", "--ledger", ledger)
        assert not store.list("sweeps/killed")
        outcomes.add(spent(store))
    assert writes > 10
    assert outcomes == {spent(store)}
    assert "killed" not in {r.sweep for account in read_accounts(store) for r in account.open.values()}


def test_reuse_says_how_much_it_reused_and_has_a_form_for_a_cold_cache(witness, monkeypatch):
    said = []
    monkeypatch.setattr(Steps, "say", lambda self, text: said.append(text))
    sweep(plan_of(witness.url, name="main"), reuse_if_exists="old")
    sweep(plan_of(witness.url, name="pr", variants={"a": "a", "b": "b"}), reuse_if_exists="main")
    assert said == [
        "There is no sweep named old yet, so nothing is reused.",
        "Reusing the answers of main for 8 of 16 units left to do.",
    ]
    assert case_calls(witness) == 16
    twoclocks("delete", "main", "--yes")
    assert json.loads(twoclocks("summary", "pr", "--json").out)["variants"]["a"]["scored"] == 8
