"""The workflow that `init --github` writes."""

import shlex
import shutil
import subprocess

import pytest
import yaml

from twoclocks import cli
from twoclocks.errors import BadInput

SWEEP = """
cases: cases.jsonl
system: {file: system.txt}
endpoint: {provider: groq, headers: {X-Team: "${TEAM}"}}
variants: {a: "it's; small"}
scorer: {type: judge, model: large, endpoint: {url: "https://judge.example.com/v1", api_key_env: JUDGE_KEY}}
"""


def init(folder):
    args = cli._parser("init").parse_args(["init", str(folder), "--github"])
    assert args.run(args) == 0


@pytest.fixture
def workflow(tmp_path):
    (tmp_path / ".git").mkdir()
    (folder := tmp_path / "my evals").mkdir()
    (folder / "sweep.yaml").write_text(SWEEP)
    (folder / "system.txt").write_text("Be brief.")
    init(folder)
    assert {path.name for path in folder.iterdir()} == {"sweep.yaml", "system.txt"}
    return tmp_path / ".github/workflows/twoclocks.yml"


def test_it_names_the_sweep_its_secrets_and_its_model(workflow):
    job = yaml.safe_load(workflow.read_text())["jobs"]["twoclocks"]
    assert (job["env"]["SWEEP_NAME"], job["env"]["SWEEP_FILE"]) == ("sweep", "./my evals/sweep.yaml")
    secrets = {name for name, value in job["env"].items() if value == f"${{{{ secrets.{name} }}}}"}
    assert secrets == {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GROQ_API_KEY", "JUDGE_KEY", "TEAM"}
    probe = cli._parser("probe").parse_args(shlex.split(job["steps"][-1]["run"], comments=True)[1:])
    assert (probe.model, probe.header) == ("it's; small", ["x-team: ${TEAM}"])


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_it_passes_actionlint(workflow):
    linted = subprocess.run(["actionlint", workflow], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.parametrize(
    "settings", ["endpoint: my-block\nvariants: {a: a}", "endpoint: groq\nvariants: {a: '${{ x }}'}"]
)
def test_what_no_job_could_run_is_refused(tmp_path, settings):
    (tmp_path / "sweep.yaml").write_text(f"cases: cases.jsonl\n{settings}")
    with pytest.raises(BadInput, match=r"saved block|cannot hold"):
        init(tmp_path)
    assert not (tmp_path / ".github").exists()
