import sys

import pytest

from repositories import commit, diff
from twoclocks.errors import BadInput
from twoclocks.patch.git import checked_source

WRONG = 'TOKEN = "ghp_0123456789abcdefghijABCDEFGHIJ012345"\n\n\n\ndef add(a, b):\n    return a - b\n'
FIX = diff("src/calc.py", WRONG, WRONG.replace("-", "+"))
TEST = f"cd src && PASSWORD=tell-no-one-42 {sys.executable} -c 'import calc; assert calc.add(2, 2) == 4'"


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, tmp_path, monkeypatch):
    """One for all, so that the scrubber compiles its rules once."""
    monkeypatch.setenv("TWOCLOCKS_HOME", str(tmp_path_factory.getbasetemp() / "patch-home"))
    monkeypatch.setenv("TWOCLOCKS_LEDGER", str(tmp_path / "ledger"))


def steps(cli, receipt, last):
    runs = cli.task_runs({"id": receipt["run_id"]}, last)
    return {run["name"].rpartition("-")[0]: run["state_name"] for run in runs}


def test_a_patch_from_a_url_then_a_spent_quota_then_the_receipts(cli, witness, tmp_path):
    pinned = commit(tmp_path / "repo", {"src/calc.py": WRONG})
    witness.answer, witness.quota_calls = lambda model, prompt: f"```diff\n{FIX}```", 1
    cli.env["PREFECT_TASKS_DEFAULT_RETRIES"] = "3"
    cli.env["MODEL_ACCESS"] = "an-odd-model-key"
    command = ["patch", "Fix calc.py, not an-odd-model-key", "--test", f"{TEST} # an-odd-model-key"]
    command += ["--url", witness.url, "--model", "m", "--api-key-env", "MODEL_ACCESS", "--json"]
    command += ["--repo", f"file://{tmp_path}/repo", "--revision", "main"]

    passed = cli(*command).json
    assert (passed["outcome"], passed["git_commit"], passed["total_tokens"]) == (
        "passed",
        pinned,
        witness.tokens,
    )
    [(_, prompt)] = witness.served
    assert "return a - b" in prompt and "ghp_" not in prompt
    recorded = cli.api("/flow_runs/filter", {"flow_runs": {"id": {"any_": [passed["run_id"]]}}})
    assert "calc.add" in str(recorded) and "tell-no-one" not in f"{recorded}{passed}"
    assert "odd-model" not in f"{recorded}{passed}{prompt}"

    waiting = cli(*command, status=75).json
    assert waiting["layer"] == "quota_or_rate_limit" and witness.refused.total() == 1
    assert steps(cli, waiting, "get_patch")["get_patch"] == "Deferred"

    ids = [receipt["run_id"][:8] for receipt in (passed, waiting)]
    assert [line.split()[0] for line in cli("patch", "--receipts").out.splitlines()[1:]] == ids
    changed = cli("patch", "--receipts", *ids, "--json").json["changed"]
    assert changed["outcome"] == ["passed", "deferred"] and "git_commit" not in changed


def test_a_miss_exits_1_and_nothing_is_applied(cli, tmp_path):
    commit(tmp_path / "repo", {"src/calc.py": WRONG})
    (tmp_path / "x.diff").write_text(FIX + diff("setup.py", "", "x\n"))
    printed = cli("patch", "--diff", "x.diff", "--test", "true", "--repo", "repo/src", status=1).out
    assert printed.startswith("REFUSED") and "setup.py is outside --allow" in printed
    assert "\napply " not in printed and "\nsuite " not in printed


def test_a_file_that_is_no_diff_is_refused_and_not_stored(cli, tmp_path):
    commit(tmp_path / "repo", {".env": "KEY=1"})
    refusal = cli("patch", "--diff", "repo/.env", "--test", "true", "--repo", "repo", status=2).err
    assert "holds no unified diff" in refusal and not (tmp_path / "ledger/receipts").exists()


@pytest.mark.parametrize("endpoint", ["groq", {"url": "http://127.0.0.1:1/v1", "timeout": "5m"}])
def test_a_deployment_takes_the_short_forms(endpoint):
    import jsonschema

    from twoclocks.patch.job import PatchJob

    job = {
        "repo": "file:///r",
        "test": "true",
        "task": "Fix",
        "model": "m",
        "endpoint": endpoint,
        "test_timeout": "2m",
    }
    jsonschema.validate(job, PatchJob.model_json_schema())
    assert PatchJob(**job).test_timeout == 120


def test_uncommitted_files_are_named_unless_a_revision_is_given(cli, tmp_path):
    commit(repo := tmp_path / "repo", {"src/calc.py": WRONG, "README": "old", ".gitignore": "build\n"})
    for name in ("tests/test_new.py", "README", "build/out", "src/__pycache__/calc.pyc"):
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text("assert False")
    (repo / "fix.diff").write_text(FIX)
    command = ["patch", "--diff", "repo/fix.diff", "--test", "true", "--repo", "repo"]
    assert "uncommitted changes to README, tests/test_new.py. " in cli(*command, status=2).err
    assert cli(*command, "--revision", "HEAD").out.startswith("PASSED")


def test_a_diff_that_holds_a_key_is_not_stored(cli, tmp_path):
    commit(tmp_path / "repo", {"src/calc.py": WRONG})
    (tmp_path / "x.diff").write_text(diff("src/key.py", "", "KEY = 'zq81-live-77aa'\n"))
    command = ["patch", "--diff", "x.diff", "--test", "true", "--repo", "repo"]
    assert "holds a secret" in cli(*command, env={"SHOP_KEY": "zq81-live-77aa"}, status=2).err
    assert not (tmp_path / "ledger/receipts").exists()


@pytest.mark.parametrize(
    "url",
    [
        "https://hunter22@127.0.0.1:1/x.git",
        "https://me:hunter22/x@127.0.0.1:1/x.git",
        "git+https://hunter22@127.0.0.1:1/x.git",
        "https://127.0.0.1:1/x.git?private_token=hunter22",
        "ssh://me:hunter22@127.0.0.1:1/x.git",
        "me:hunter22@127.0.0.1:x.git",
    ],
)
def test_a_git_url_with_a_credential_is_refused_and_not_repeated(url):
    with pytest.raises(BadInput, match="no login") as refusal:
        checked_source(url)
    assert "hunter22" not in str(refusal.value)


@pytest.mark.parametrize("url", ["git@host:a/b.git", "ssh://git@host:22/b.git", "https://host:8443/@a/b.git"])
def test_a_git_url_with_no_credential_is_taken(url):
    assert checked_source(url) == url
