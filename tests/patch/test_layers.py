"""Each layer, produced by its real condition."""

import contextlib
import json
import os
import subprocess
import sys
import venv

import pandas
import pytest

import patch_steps
from repositories import commit, diff, git
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.ledger.store import open_store
from twoclocks.patch.layers import failed_tests
from twoclocks.patch.receipts import kept
from twoclocks.sandbox.process import CodeResult
from witness import completion, too_many

RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a - b\n"
CHECK = "import os, sys\nsys.path.insert(0, 'src')\nfrom calc import add\nassert add(2, 2) == 4\n"
FIX, BREAK = diff("src/calc.py", WRONG, RIGHT), diff("src/calc.py", RIGHT, WRONG)
HARMLESS = diff("src/new.py", "", "NEW = 1\n")
TEST = f"{sys.executable} -S tests/check.py"


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """One for all, so that the scrubber compiles its rules once."""
    monkeypatch.setenv("TWOCLOCKS_HOME", str(tmp_path_factory.getbasetemp() / "patch-home"))


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"


@pytest.fixture
def project(repo):
    return lambda code=RIGHT, also="": commit(repo, {"src/calc.py": code, "tests/check.py": CHECK + also})


@pytest.fixture
def patch(tmp_path, repo):
    def run(diff=None, **job):
        return patch_steps.run_patch(tmp_path / "ledger", diff, **{"repo": str(repo), "test": TEST, **job})

    return run


@pytest.fixture
def patch_under(tmp_path, repo):
    """In a process of its own, which `wrapper` starts under limits that this one must not get."""

    def run(wrapper, diff):
        job = json.dumps({"repo": str(repo), "test": TEST, "diff": diff})
        script = [sys.executable, patch_steps.__file__, tmp_path / "ledger", job]
        return json.loads(subprocess.check_output([*wrapper, "sh", *script]))

    return run


@pytest.fixture
def ask(patch, witness):
    def run(reply, **endpoint):
        witness.answer = lambda model, prompt: reply
        return patch(task="Fix calc.py", model="m", endpoint={"url": witness.url, **endpoint})

    return run


def named(receipt):
    return receipt["outcome"], receipt["layer"]


def test_a_good_patch_passes_and_its_receipt_comes_before_the_suite(project, patch, repo, tmp_path):
    pinned, states = project(WRONG), []
    (repo / "src/calc.py").write_text("unsaved work")

    def look(lease):
        states.extend(pandas.read_parquet(tmp_path / "ledger/receipts")["state"])

    receipt = patch(FIX, revision="HEAD", after_receipt=look)
    assert named(receipt) == ("passed", None) and states == ["receipt"]
    assert (receipt["git_commit"], receipt["apply_exit_code"], receipt["total_tokens"]) == (pinned, 0, None)
    assert kept(open_store(tmp_path / "ledger"), receipt["patch_sha256"]) == FIX.encode()
    assert "uncommitted" in receipt["notes"][0] and (repo / "src/calc.py").read_text() == "unsaved work"
    assert git(repo, "status", "--porcelain") == "M src/calc.py"


@pytest.mark.parametrize(
    ("code", "saved"),
    [
        (WRONG, FIX.replace("\n", "\r\n")),
        (WRONG.replace("\n", "\r\n"), FIX.replace("\n", "\r\n")),
        (WRONG, FIX.replace(" a/", " ").replace(" b/", " ")),
    ],
)
def test_a_diff_as_it_was_saved_gives_a_patch_file_that_git_applies(
    project, patch, repo, tmp_path, code, saved
):
    project(code)
    receipt = patch(saved)
    assert named(receipt) == ("passed", None)
    git(repo, "apply", tmp_path / "ledger/receipts/_files" / receipt["patch_sha256"])
    assert (repo / "src/calc.py").read_bytes() == code.replace("-", "+").encode()


def test_the_patch_itself(project, patch):
    project()
    assert named(patch(BREAK)) == ("failed", "patch")
    unusable = patch(FIX)
    assert named(unusable) == ("not_applied", "patch") and unusable["apply_exit_code"] == 1
    refused = patch(diff("setup.py", "", "x\n"))
    assert named(refused) == ("refused", "patch") and refused["apply_exit_code"] is None


def test_a_suite_that_already_fails_unless_the_patch_breaks_more(repo, patch):
    cases = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_old(self): self.fail()\n"
    commit(
        repo,
        {"src/calc.py": RIGHT, "src/test_it.py": f"{cases}    def test_add(self): assert calc.add(1, 1)\n"},
    )
    test = f"cd src && {sys.executable} -S -m unittest"
    assert named(patch(HARMLESS, test=test)) == ("failed", "suite_already_fails")
    worse = patch(BREAK, test=test)
    assert named(worse) == ("failed", "patch") and "Newly failing: test_add" in worse["evidence"]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("FAILED tests/t.py::test_a[x y] - assert 1 == 2", "tests/t.py::test_a[x y]"),
        ("    --- FAIL: TestA/empty (0.01s)", "TestA/empty"),
        ("not ok 3 - adds", "adds"),
        ("test sums::adds ... FAILED", "sums::adds"),
        ("  ● adds two", "adds two"),
    ],
)
def test_failed_tests_are_known_by_name(line, name):
    assert failed_tests(CodeResult(1, None, f"ok\n{line}\nFAILED (failures=1)\n", 1.0)) == {name}


def test_a_stale_commit(project, patch):
    project(WRONG)
    receipt = patch(HARMLESS, after_receipt=lambda lease: project(RIGHT))
    assert named(receipt) == ("failed", "stale_commit") and "refs/heads/main" in receipt["evidence"]


def test_too_few_open_files_but_not_a_patch_that_leaks_them(project, patch_under):
    project()
    hungry = diff("tests/check.py", CHECK, CHECK + "held = [open(__file__) for _ in range(600)]\n")
    leak = diff("tests/check.py", CHECK, CHECK + "while True: os.open(__file__, os.O_RDONLY)\n")
    low, usual = (["sh", "-c", f'ulimit -S -n {limit}; exec "$@"'] for limit in (500, 1024))
    receipt = patch_under(low, hungry)
    assert named(patch_under(usual, leak)) == ("failed", "patch")
    assert named(receipt) == ("failed", "host_limits") and "500 as its limit" in receipt["evidence"]


def test_an_unusual_umask_but_only_if_it_matters(project, patch):
    project(also="open('made', 'w'); assert os.stat('made').st_mode & 0o044\n")
    before = os.umask(0o077)
    try:
        assert "umask 0077" in patch(HARMLESS)["evidence"]
        assert named(patch(BREAK)) == ("failed", "patch")
    finally:
        os.umask(before)


@pytest.mark.parametrize(
    ("options", "needs", "layer"),
    [
        ("size=24m", "open('big', 'wb').write(bytes(32 << 20))", "host_limits"),
        (
            "noexec",
            "open('x', 'w').write('#!/bin/sh'); os.chmod('x', 0o755); os.execl('x', 'x')",
            "umask_or_mount",
        ),
    ],
)
def test_a_small_or_noexec_scratch_disk(project, patch_under, options, needs, layer):
    """The disk is a tmpfs in a mount namespace of the test's own."""
    project()
    root = os.geteuid() == 0
    private = ["unshare", "--mount", *([] if root else ["--map-current-user", "--keep-caps"])]
    mount = f"mount -t tmpfs -o {options} scratch /var/tmp"
    if sys.platform != "linux" or subprocess.run([*private, "sh", "-c", mount]).returncode:
        pytest.skip("this host lets no test mount a disk")
    plain = "" if root else "setpriv --ambient-caps=-all --inh-caps=-all"
    wrapper = [*private, "sh", "-c", f'{mount} && TMPDIR=/var/tmp exec {plain} "$@"']
    assert named(patch_under(wrapper, diff("tests/check.py", CHECK, f"{CHECK}{needs}\n"))) == (
        "failed",
        layer,
    )


def pin_every_thread(cores):
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


@contextlib.contextmanager
def crowded_core(rivals):
    """This process shares one core with busy loops."""
    before = os.sched_getaffinity(0)
    pin_every_thread({max(before)})
    loops = [
        subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) for _ in range(rivals)
    ]
    try:
        yield
    finally:
        pin_every_thread(before)
        for loop in loops:
            loop.kill()
            loop.wait()


@pytest.mark.skipif(sys.platform != "linux", reason="it pins processes to a core")
@pytest.mark.servers
def test_a_slow_cpu_but_not_a_patch_that_loops(project, patch):
    project(also="import time\nwhile time.process_time() < 0.15: pass\n")
    for _ in range(3):  # Other tests crowd the host too, and one baseline from a calmer moment is enough.
        assert named(patch(HARMLESS)) == ("passed", None)
    endless = diff("src/calc.py", RIGHT, RIGHT + "while True: pass\n")
    assert named(patch(endless, test_timeout=2)) == ("failed", "patch")
    with crowded_core(12):
        receipt = patch(HARMLESS, test_timeout=1)
    assert named(receipt) == ("failed", "slow_disk_or_cpu")


def test_model_nondeterminism(project, ask, witness, tmp_path):
    project(WRONG)
    good = ask(reply := f"Here:\n```diff\n{FIX}```")
    assert named(good) == ("passed", None) and good["total_tokens"] == witness.tokens
    assert kept(open_store(tmp_path / "ledger"), good["output_sha256"]) == reply.encode()
    bad = ask(HARMLESS)
    assert named(bad) == ("failed", "model_nondeterminism") and good["patch_sha256"][:12] in bad["evidence"]


def test_a_rate_limit_and_a_cap(project, ask, witness):
    project()
    ask("No.", limits={"requests_per_day": 1})
    assert named(ask(FIX)) == ("deferred", "quota_or_rate_limit")
    witness.override = lambda model, prompt: too_many("limit on requests per minute reached", 30)
    throttled = ask(FIX, limits={"requests_per_day": "unlimited"})
    assert named(throttled) == ("deferred", "quota_or_rate_limit") and throttled["not_before"]
    assert (witness.served.total(), witness.refused.total()) == (1, 1)


@pytest.mark.parametrize(
    ("status", "outcome"), [(503, "deferred"), (401, "misconfigured"), (400, "misconfigured")]
)
def test_an_endpoint_that_fails_or_refuses(project, ask, witness, status, outcome):
    project(WRONG)
    witness.override = lambda model, prompt: (status, {}, b'{"error": {"message": "Not today."}}')
    receipt = ask(FIX)
    assert named(receipt) == (outcome, "endpoint") and "Not today." in receipt["evidence"]
    assert receipt["patch_sha256"] is None and witness.refused.total() == 1


def test_a_cut_off_reply_is_not_applied_and_unreported_tokens_stay_null(project, ask, witness):
    project(WRONG)
    status, headers, body = completion("m", FIX, None, stream=False)
    witness.override = lambda model, prompt: (status, headers, body.replace(b'"stop"', b'"length"'))
    receipt = ask("")
    assert receipt["outcome"] == "not_applied" and "cut off" in receipt["evidence"]
    assert receipt["total_tokens"] is None


def test_a_lease_that_ends_during_the_suite_blames_no_layer(project, patch):
    project(also="import time; time.sleep(300)\n")
    receipt = patch(
        HARMLESS, after_receipt=lambda lease: lease.stop(Deferral(Reason.INTERRUPTED, "Stopped."))
    )
    assert named(receipt) == ("deferred", None)


def test_a_missing_program_is_refused_before_the_model_is_called(project, patch, witness):
    project()
    with pytest.raises(BadInput, match="starts with no-such-tool"):
        patch(task="Fix it", model="m", endpoint=witness.url, test="no-such-tool -q")
    assert not witness.served


@pytest.mark.parametrize("setting", ["auto", "off"])
def test_an_editable_install_imports_the_patched_copy(repo, patch, setting, monkeypatch):
    monkeypatch.setenv("TWOCLOCKS_BUBBLEWRAP", setting)
    commit(repo, {"src/calc.py": WRONG})
    venv.create(repo / ".venv", symlinks=True)
    (next(repo.glob(".venv/lib/*/site-packages")) / "__editable__.calc.pth").write_text(f"{repo}/src\n")
    test = ".venv/bin/python -c 'import calc; assert calc.add(2, 2) == 4'"
    assert named(patch(FIX, test=test, allow_unsandboxed=True)) == ("passed", None)


def test_a_workspace_link_in_node_modules_leads_to_the_patched_package(repo, patch):
    commit(repo, {"src/calc.py": RIGHT})
    for package in ("@own", "other"):
        (repo / "node_modules" / package).mkdir(parents=True)
    (repo / "node_modules/@own/calc").symlink_to("../../src")
    test = "test -d node_modules/other && grep -q + node_modules/@own/calc/calc.py"
    assert named(patch(HARMLESS, test=test)) == ("passed", None)
    assert named(patch(BREAK, test=test)) == ("failed", "patch")


def test_a_patch_does_not_pass_by_weakening_the_tests(project, patch):
    project(WRONG)
    weaker = diff("tests/check.py", CHECK, CHECK.replace("== 4", "== 0"))
    receipt = patch(weaker)
    assert named(receipt) == ("failed", "patch") and "own changes to tests/check.py" in receipt["evidence"]
    assert named(patch(weaker, allow_test_changes=True)) == ("passed", None)
    stronger = diff("tests/check.py", CHECK, f"{CHECK}assert add(0, 1) == 1\n")
    assert named(patch(FIX + stronger)) == ("passed", None)
