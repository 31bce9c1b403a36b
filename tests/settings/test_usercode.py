import asyncio
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from twoclocks.errors import BadInput
from twoclocks.usercode.code import UserCode
from twoclocks.usercode.held import ignoring_own_changes

SOURCE = """
import sys
def double(x): return 2 * x
async def later(x): return x + 1
def leaves(x): sys.exit(3)
async def leaves_later(x): sys.exit(3)
def stops(x): return next(iter([]))
"""


def loaded(given, root=Path(), source=None):
    if source is not None:
        root.mkdir(exist_ok=True)
        (root / "mine.py").write_bytes(source.encode())
    code = UserCode.model_validate(given)
    code.load(root)
    return code


@pytest.mark.parametrize(
    ("given", "result"), [("mine.py:double", 8), ("mine.py:later", 5), ("statistics:sqrt", 2), (str, "4")]
)
def test_calling(tmp_path, given, result):
    assert asyncio.run(loaded(given, tmp_path, SOURCE).call(4)) == result


@pytest.mark.parametrize("name", ["leaves", "leaves_later", "stops"])
def test_an_exit_is_an_ordinary_error(tmp_path, name):
    with pytest.raises(RuntimeError, match="the function raised"):
        asyncio.run(loaded(f"mine.py:{name}", tmp_path, SOURCE).call(1))


@pytest.mark.parametrize("source", ["", "def f(:", "f = 3", "raise SystemExit"])
def test_a_function_that_cannot_load_is_bad_input(tmp_path, source):
    with pytest.raises(BadInput, match=r"mine.py:f cannot be loaded"):
        loaded("mine.py:f", tmp_path, source)


def test_identity_follows_the_source_and_not_its_place(tmp_path):
    first = loaded("mine.py:double", tmp_path / "a", SOURCE)
    assert (
        first.identity() == loaded("mine.py:double", tmp_path / "b", SOURCE.replace("\n", "\r\n")).identity()
    )
    edited = loaded("mine.py:double", tmp_path / "a", SOURCE.replace("2 *", "3 *"))
    assert edited.identity() != first.identity()
    assert asyncio.run(edited.call(1)) == 3
    declared = loaded({"ref": "mine.py:double", "version": 2}, tmp_path / "a")
    assert declared.identity() == {"function": "double", "version": "2"}
    assert UserCode.model_validate(declared.model_dump(mode="json")).version == "2"


def test_different_callables_never_share_an_identity():
    def adds(n):
        return lambda x: x + n

    class Pipeline:
        def __init__(self, **settings):
            self.settings, self.itself = settings, [self]

        def __call__(self, x):
            return x + self.settings["n"]

    callables = [lambda x: x + 1, lambda x: x - 1, adds(1), adds(2), partial(max, 1), partial(max, 2)]
    callables += [adds([1]), adds([2]), Pipeline(n=1), Pipeline(n=2), Pipeline(n=3).__call__]
    assert len({str(loaded(one).identity()) for one in callables}) == len(callables)
    assert loaded(adds(1)).identity() == loaded(adds(1)).identity()


def test_a_counter_in_a_closure_keeps_the_identity():
    seen, total = [], 0

    def counts(x):
        nonlocal total
        total += x
        seen.append(x)

    with ignoring_own_changes():
        before = loaded(counts).identity()
        counts(1)
    assert loaded(counts).identity() == before


def test_stuck_functions_block_neither_the_default_executor_nor_the_exit():
    program = """
import asyncio, threading
from twoclocks.usercode.code import UserCode
async def main():
    calls = [asyncio.create_task(UserCode.model_validate(threading.Event().wait).call()) for _ in range(50)]
    await asyncio.sleep(0)
    await asyncio.to_thread(print, "free")
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60) == "free\n"


def test_a_notebooks_function_changes_with_the_globals_and_helpers_that_it_reads():
    cells, seen = {}, []
    for cell in (
        "WORD, log = 'no', []\ndef helper(): return [WORD for _ in 'a']\ndef f(case): return log.append(1) or helper()",
        "unrelated = 1",
        "WORD = 'yes'",
        "def helper(): return [WORD * 2 for _ in 'a']",
    ):
        exec(cell, cells)
        with ignoring_own_changes():
            seen.append(loaded(cells["f"]).identity()["source"])
            cells["f"](0)
    assert (seen[0] == seen[1], len(set(seen))) == (True, 3)


def test_a_function_that_raises_a_cancellation_is_an_ordinary_error():
    async def cancels():
        raise asyncio.CancelledError

    with pytest.raises(RuntimeError, match="CancelledError"):
        asyncio.run(loaded(cancels).call())
