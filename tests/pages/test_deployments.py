"""What a user's own prefect.yaml means for schedules, and for the code that workers get."""

import sys
from types import SimpleNamespace

import pytest
from prefect.client.schemas.objects import DeploymentSchedule

from repositories import commit, git
from twoclocks.control.install import _mark, merged_schedules
from twoclocks.control.portable import portable
from twoclocks.errors import BadInput
from twoclocks.sweep.make_variant import make_variant
from twoclocks.sweep.spec import SweepSpec

NIGHTLY = {"slug": "nightly", "cron": "0 3 * * *"}


def times_after(file, *, applied, saved):
    schedules = [DeploymentSchedule(schedule=when, slug=slug) for slug, when in saved]
    old = SimpleNamespace(version="-".join(["own", "0", *map(_mark, applied)]), schedules=schedules)
    return [each.get("cron") or each["interval"] for each in merged_schedules(file, old, file_wins=True)]


def test_only_what_the_file_changes_is_changed_on_the_server():
    moved = {
        "applied": [NIGHTLY],
        "saved": [("nightly", {"cron": "30 5 * * *"}), (None, {"cron": "0 9 * * *"})],
    }
    assert times_after([NIGHTLY], **moved) == ["30 5 * * *", "0 9 * * *"]
    assert times_after([NIGHTLY | {"cron": "0 1 * * *"}], **moved) == ["0 1 * * *", "0 9 * * *"]
    assert times_after([], **moved) == ["0 9 * * *"]
    deleted = {"applied": [NIGHTLY], "saved": []}
    assert times_after([NIGHTLY], **deleted) == []
    assert times_after([NIGHTLY | {"cron": "0 1 * * *"}], **deleted) == ["0 1 * * *"]
    assert times_after([NIGHTLY], applied=[], saved=[]) == ["0 3 * * *"]
    hourly = {"interval": 3600}
    assert times_after([hourly], applied=[hourly], saved=[(None, hourly)]) == [3600]


def test_submit_compares_a_scorer_and_its_imports_with_the_branch_that_workers_clone(tmp_path, monkeypatch):
    def submitted():
        settings = {"name": "s", "cases": "c", "endpoint": "groq", "variants": {"m": "m"}}
        spec = SweepSpec.model_validate(
            settings | {"scorer": {"type": "python", "function": "mine.py:score"}}
        )
        spec.scorer.function.load(root)
        step = {"prefect.deployments.steps.git_clone": {"repository": "anywhere", "branch": "main"}}
        return portable(spec, root, [step]).scorer.function.ref

    root = tmp_path / "evals"
    monkeypatch.setattr(sys, "path", sys.path.copy())
    commit(root, {"mine.py": "from pushed_rules import score\n", "pushed_rules.py": "score = min\n"})
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(root, "remote", "add", "origin", tmp_path / "remote")
    git(root, "push", "-q", "origin", "main")
    assert submitted() == "mine.py:score"

    commit(library := root / "library", {"inner_rules.py": "score = min\n"})
    (root / "made_by_a_build.py").touch()
    imports = "import made_by_a_build, library.inner_rules\nfrom pushed_rules import score\n"
    commit(root, {"mine.py": imports, ".gitignore": "made_by_a_build.py\n"})
    git(root, "push", "-q", "origin", "main")
    assert submitted() == "mine.py:score"
    assert "library.inner_rules" in sys.modules
    commit(library, {"inner_rules.py": "score = max\n"})
    with pytest.raises(BadInput, match=r"inner_rules\.py and push it"):
        submitted()
    git(library, "reset", "-q", "--hard", "HEAD~")

    git(root, "checkout", "-qb", "draft")
    commit(root, {"pushed_rules.py": "score = max\n"})
    git(root, "push", "-qu", "origin", "draft")
    with pytest.raises(BadInput, match=r"pushed_rules\.py and push it to main"):
        submitted()


def test_a_worker_finds_the_same_watched_files_and_an_unpushed_one_is_refused(tmp_path, monkeypatch):
    def submitted():
        variant = {"function": "bot.py:answer", "watch": "notes/**"}
        spec = SweepSpec.model_validate({"name": "s", "cases": "c", "variants": {"bot": variant}})
        identity = make_variant(spec, "bot", root / "evals").identity
        step = {"prefect.deployments.steps.git_clone": {"repository": "anywhere", "branch": "main"}}
        return identity, portable(spec, root / "evals", [step]).model_dump(mode="json", exclude_unset=True)

    monkeypatch.setattr(sys, "path", sys.path.copy())
    (root := tmp_path / "project").joinpath("evals/notes").mkdir(parents=True)
    commit(root, {"evals/bot.py": "def answer(case): ...\n", "evals/notes/a.txt": "a"})
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(root, "remote", "add", "origin", tmp_path / "remote")
    git(root, "push", "-q", "origin", "main")
    git(tmp_path, "clone", "-q", "-b", "main", "remote", "worker")
    identity, sent = submitted()
    assert make_variant(SweepSpec.model_validate(sent), "bot", tmp_path / "worker").identity == identity
    (root / "evals/notes/a.txt").write_text("b")
    with pytest.raises(BadInput, match=r"a\.txt and push it"):
        submitted()


def test_a_worker_runs_a_command_in_its_folder_and_an_unpushed_file_is_refused(tmp_path):
    def submitted():
        spec = SweepSpec.model_validate(
            {"name": "s", "cases": "c", "variants": {"bot": {"command": "sh bot.sh"}}}
        )
        made = {"bot": make_variant(spec, "bot", root / "evals")}
        step = {"prefect.deployments.steps.git_clone": {"repository": "anywhere", "branch": "main"}}
        sent = portable(spec, root / "evals", [step], made).model_dump(mode="json", exclude_unset=True)
        return made["bot"].identity, SweepSpec.model_validate(sent)

    (root := tmp_path / "project").joinpath("evals").mkdir(parents=True)
    commit(root, {"evals/bot.sh": "cat a.txt\n", "evals/a.txt": "a"})
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(root, "remote", "add", "origin", tmp_path / "remote")
    git(root, "push", "-q", "origin", "main")
    git(tmp_path, "clone", "-q", "-b", "main", "remote", "worker")
    identity, sent = submitted()
    assert make_variant(sent, "bot", tmp_path / "worker").identity == identity
    (root / "evals/a.txt").write_text("b")
    with pytest.raises(BadInput, match=r"a\.txt and push it"):
        submitted()
