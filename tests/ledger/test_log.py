import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pytest

from notes import NOTES, Note
from twoclocks.clock import Clock
from twoclocks.errors import LedgerDamaged, LedgerError, StoreUnavailable
from twoclocks.ledger import log as log_module
from twoclocks.ledger import parquet
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log, LogState
from twoclocks.ledger.records import Layout, Record
from twoclocks.ledger.store import open_store


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "COMMITS_PER_CHECKPOINT", 4)
    return LogFiles(open_store(tmp_path), "log", NOTES)


def write(files, texts, together=False):
    async def main():
        log = await Log(files, LogState(), Clock()).open()
        appends = [log.append(Note(text=text)) for text in texts]
        await asyncio.gather(*appends) if together else [await append for append in appends]

    asyncio.run(main())


def commit(files, number):
    return Path(files.store.address, files.commit_path(number))


def test_concurrent_records_share_a_commit(files):
    write(files, "abcdef", together=True)
    assert [(row["commit"], row["text"]) for row in files.rows()] == [(1, text) for text in "abcdef"]


def test_checkpoints_shorten_reading_and_pandas_still_sees_each_record_once(files, tmp_path):
    write(files, "abcde")
    write(files, "fghij")
    assert len(files.listing().paths) == 5
    assert [row["text"] for row in files.rows()] == list("abcdefghij")
    assert list(pd.read_parquet(tmp_path / "log")["text"]) == list("abcdefghij")


@pytest.mark.parametrize("number", [2, 4, 5], ids=["in a checkpoint", "its last", "after it"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_missing_or_truncated_commit_is_named(files, number, damage):
    write(files, "abcdef")
    damage(commit(files, number))
    with pytest.raises(LedgerDamaged, match=f"000000000{number}.parquet"):
        list(files.rows())


def test_a_lost_tail_that_a_checkpoint_remembers_is_named(files):
    write(files, "abcd")
    commit(files, 4).unlink()
    with pytest.raises(LedgerDamaged, match=r"0000000004\.parquet is missing"):
        files.listing()


def test_a_flipped_byte_is_noticed(files):
    write(files, ["passed"])
    commit(files, 1).write_bytes(commit(files, 1).read_bytes().replace(b"passed", b"failed"))
    with pytest.raises(LedgerDamaged, match="damaged"):
        list(files.rows())


def test_a_newer_format_is_refused_by_name(files, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(parquet, "FORMAT_VERSION", 7)
        write(files, "a")
    with pytest.raises(LedgerDamaged, match=r"format 7.*Upgrade twoclocks"):
        list(files.rows())


def test_a_write_whose_acknowledgement_was_lost_is_not_repeated(files, monkeypatch):
    create, lost = files.store.create, []

    def forgetful(path, data):
        if create(path, data):
            lost.append(path)
            raise StoreUnavailable("the connection dropped")
        return False

    monkeypatch.setattr(files.store, "create", forgetful)
    write(files, "aa")
    assert len(lost) == 2
    assert [row["text"] for row in files.rows()] == ["a", "a"]


def test_a_ledger_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LedgerError, match="cannot be written, so no further call is made"):
        open_store(tmp_path / "file").create("log/1", b"")


@dataclass(kw_only=True, slots=True)
class LaterNote(Note):
    colour: str = "red"


@dataclass(kw_only=True, slots=True)
class Sketch(Record):
    KIND = "sketch"

    lines: int


def test_a_later_release_may_add_a_column_and_a_kind(files):
    later = replace(files, layout=Layout("kind", LaterNote, Sketch))

    async def main():
        old, new = [await Log(each, LogState(), Clock()).open() for each in (files, later)]
        await old.append(Note(text="a"))
        await new.append(LaterNote(text="b", colour="blue"))
        await new.append(Sketch(lines=3))
        await old.append(Note(text="c"))

    asyncio.run(main())
    assert files.listing().paths == [files.checkpoint_path(*files.checkpoints()[0])]
    assert [record.text for record in files.records()] == ["a", "b", "c"]
    assert [getattr(r, "colour", None) or r.lines for r in later.records()] == ["red", "blue", 3, "red"]
