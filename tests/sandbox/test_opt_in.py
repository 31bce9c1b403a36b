"""An ordinary user with no bubblewrap must opt in before a model's code runs."""

import json
import os
import subprocess
import sys

import pytest

from repositories import commit

# In a user namespace root is an ordinary user who still owns its files, such as a Python under /root.
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


@pytest.fixture
def as_a_user(cli, tmp_path):
    if AS_A_USER and subprocess.run(["env", *AS_A_USER, "true"]).returncode:
        pytest.skip("this host has no user namespaces")
    (bwrap := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: not here'; exit 1")
    bwrap.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TWOCLOCKS_BUBBLEWRAP": ""}
    command = [*AS_A_USER, sys.executable, "-m", "twoclocks"]
    return lambda *words, status=0: cli.finish(cli.spawn([*command, *words], env), status)


def test_the_tests_scorer_needs_it_and_it_changes_no_key(as_a_user, cli, witness):
    (cli.folder / "cases.jsonl").write_text(json.dumps({"input": "Write f.", "test": "assert f() == 1"}))
    witness.answer = lambda *_: "def f():\n    return 1"
    command = ["sweep", "cases.jsonl", "--scorer", "tests", "--url", witness.url, "--model", "a", "--json"]
    refusal = as_a_user(*command, status=2).err
    assert "apt install bubblewrap" in refusal and "--allow-unsandboxed" in refusal and not witness.served

    assert as_a_user(*command, "--allow-unsandboxed").json["variants"]["a"]["passed"] == 1
    cli(*command)
    assert cli.records()["key"].nunique() == 1


def test_patch_needs_it(as_a_user, tmp_path, witness):
    commit(tmp_path / "repo", {"src/a.py": "A = 1\n"})
    command = ["patch", "Fix a.py", "--test", "true", "--repo", "repo", "--url", witness.url, "--model", "a"]
    assert "--allow-unsandboxed" in as_a_user(*command, status=2).err and not witness.served
    witness.answer = lambda *_: "--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-A = 1\n+A = 2\n"
    assert as_a_user(*command, "--allow-unsandboxed").out.startswith("PASSED")
