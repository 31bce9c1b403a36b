import base64
import gzip
import io
import json
import random
import shutil
import subprocess
import sys
import textwrap
import tracemalloc

import pytest

from twoclocks.errors import BadInput
from twoclocks.triage import reader
from twoclocks.triage.extract import DEFAULT_SLICE_TOKENS, MIN_SLICE_TOKENS, tokens

CHATTER = "".join(f"Downloading package-{n} from the mirror, 0 errors\n" for n in range(1500))
C_SOURCE = "".join(
    f"int f{n}(void) {{ int unused; return {'totl' if n == 30 else 0}; }}\n" for n in range(99)
)
RUST_SOURCE = "".join(
    f"fn f{n}() -> i32 {{ let unused = 1; {'true' if n == 30 else 0} }}\n" for n in range(99)
)
NODE_TESTS = """for (let n = 0; n < 99; n++)
  require("node:test")(`handles error ${n}`, () => require("assert").strictEqual(n == 21 ? 20 : n, n))"""
PYTHON_TESTS = """import pytest
@pytest.mark.parametrize("n", range(99))
def test_error_handling(n):
    assert {"total": n}["totl" if n == 21 else "total"] == n"""


def read(log):
    return reader.read_log(io.BytesIO(log.encode() if isinstance(log, str) else log), "ci.log")


def first_slice(log):
    return read(log).slice(DEFAULT_SLICE_TOKENS)


@pytest.mark.parametrize(
    ("command", "files", "errors"),
    [
        (
            [sys.executable, "-m", "pytest", "-v", "--color=yes", "--disable-plugin-autoload"],
            {"test_cart.py": PYTHON_TESTS},
            ["E       KeyError: 'totl'", "test_cart.py:4: KeyError"],
        ),
        (
            ["npm", "test", "--offline", "--no-update-notifier", "--logs-max=0"],
            {"package.json": json.dumps({"scripts": {"test": "node t.js"}}), "t.js": NODE_TESTS},
            ["handles error 21", "20 !== 21"],
        ),
        (
            ["gcc", "-Wall", "-fdiagnostics-color=always", "-c", "a.c"],
            {"a.c": C_SOURCE},
            ["undeclared (first use", "return totl;"],
        ),
        (
            ["rustc", "--color=always", "--crate-type=lib", "a.rs"],
            {"a.rs": RUST_SOURCE},
            ["error[E0308]: mismatched types", "expected `i32`, found `bool`"],
        ),
    ],
    ids=["pytest", "npm", "gcc", "rustc"],
)
@pytest.mark.servers
def test_the_first_slice_of_a_real_failure_holds_its_error_lines(tmp_path, command, files, errors):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    ran = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert ran.returncode
    extract = read(CHATTER.encode() + ran.stdout + CHATTER.encode())
    for budget in (DEFAULT_SLICE_TOKENS, MIN_SLICE_TOKENS):
        lines = extract.slice(budget)
        assert tokens(lines) <= budget
        assert [error for error in errors if error not in "\n".join(lines.values())] == []


@pytest.mark.parametrize(
    "error",
    [
        "src/a.ts(3,7): error TS2322: Type 'string' is not assignable to type 'number'.",
        "./main.go:8:2: undefined: totl",
        "E: Unable to locate package libfoo",
        "/bin/sh: 1: yarn: not found",
        "  12:5  error  'x' is not defined  no-undef",
        "[ERROR]   CartTest.sums:84 expected: <true> but was: <false>",
        "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
    ],
)
def test_one_error_is_found_among_thousands_of_repeated_ones(error):
    noise = "".join(f"ERROR: attempt {n} to reach the metrics server failed\n" for n in range(3000))
    assert first_slice(f"{noise}{error}\n{noise}")[3001] == error


@pytest.mark.parametrize("block_bytes", [3, 1 << 20])
def test_lines_are_numbered_as_grep_numbers_them(monkeypatch, block_bytes):
    monkeypatch.setattr(reader, "BLOCK_BYTES", block_bytes)
    log = "\ufeffone\r\n\n10%\r99%\x0c\u2028\x85é\n\x1b[31mred\x1b[0m\x00\n".encode() + b"bad \xff\nlast"
    assert first_slice(log) == {1: "one", 3: "10% 99%\x0c\u2028\x85é", 4: "red", 5: "bad \ufffd", 6: "last"}
    assert (read(log).total, read(log + b"\n").total) == (6, 6)


def test_a_step_is_known_by_its_runner_s_marker_and_time_stamps_are_dropped():
    lines = [
        "setup",
        "##[group]Run make",
        "ok",
        "##[group]Run pytest",
        "E   KeyError",
        "Post job cleanup.",
        "bye",
    ]
    extract = read("".join(f"test\tUNKNOWN STEP\t2025-01-02T03:04:05.1234567Z {line}\n" for line in lines))
    assert extract.slice(500, extract.steps_of([5])) == {4: "##[group]Run pytest", 5: "E   KeyError"}


@pytest.mark.parametrize(
    "marker",
    [
        "section_end:1:before\r\x1b[0Ksection_start:2:step_script\r\x1b[0KExecuting",
        "2025-01-02T03:04:05.1234567Z ##[section]Starting: Test",
        "[Pipeline] { (Test)",
        "[shop] $ /bin/sh -xe /tmp/jenkins1.sh",
        "travis_fold:start:script\r\x1b[0K$ make",
        "~~~ Running commands",
        "Step 4/9 : RUN make",
    ],
)
def test_other_runners_steps_are_known_from_far_above_the_failure(monkeypatch, marker):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 40_000)
    extract = read(f"setup\n{marker}\n{CHATTER}error: no\n")
    assert extract.steps_of([1503]) == {2} and 2 in extract.slice(MIN_SLICE_TOKENS)


@pytest.mark.parametrize("block_bytes", [50, 333, 1 << 20])
def test_a_private_key_is_masked_wherever_a_block_ends(monkeypatch, block_bytes):
    monkeypatch.setattr(reader, "BLOCK_BYTES", block_bytes)
    body = textwrap.wrap(base64.b64encode(random.Random(1).randbytes(1210)).decode(), 64)
    log = "\n".join(["-----BEGIN PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----", "error: bad key"])
    assert not [line for line in body if line[:8] in read(log).to_json()]
    assert first_slice(log)[len(body) + 3] == "error: bad key"


def test_no_cut_of_a_long_line_lets_part_of_a_secret_through():
    setting = f" password={'Zq8' * 200} "
    lines = [f"{setting * 4}{'. ' * gap}error: no{' .' * gap}{setting * 4}" for gap in range(150, 900, 13)]
    stored = read("\n".join(lines)).to_json()
    assert stored.count("error: no") == len(lines) and "Zq8" not in stored


def test_a_log_saved_as_utf_16_is_still_scrubbed():
    assert "hunter22" not in read("error: no\r\nDB_PASSWORD=hunter22\r\n".encode("utf-16")).to_json()


@pytest.mark.parametrize("filler", [CHATTER, "abc def, " * 8000], ids=["many lines", "one line"])
def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch, filler):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 1 << 16)
    (tmp_path / "log").write_text(filler * 60 + "KeyError: 'needle' " + filler * 60)
    read("warm up")
    with (tmp_path / "log").open("rb") as stream:
        tracemalloc.start()
        lines = reader.read_log(stream, "log").slice(DEFAULT_SLICE_TOKENS)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2_000_000 < (tmp_path / "log").stat().st_size / 4
    assert "KeyError: 'needle'" in lines[filler.count("\n") * 60 + 1]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (b"", "is empty"),
        (b"\n \x1b[0m\n", "is empty"),
        (gzip.compress(CHATTER.encode(), mtime=0), "is not UTF-8 text"),
    ],
    ids=["empty", "blank", "gzip"],
)
def test_what_is_not_a_log_is_refused(log, message):
    with pytest.raises(BadInput, match=f"ci.log {message}"):
        read(log)
