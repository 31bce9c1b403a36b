"""`twoclocks triage` as a real process, against a real Prefect server."""

import json

import pyarrow.parquet as pq
import pytest

from forks import Forks
from witness import too_many

SECRETS = {"MODEL_ACCESS": "an-odd-model-key", "DEPLOY_TOKEN": "from-the-environment"}
LOG = """+ fetch postgres://app:hunter22@db/main with an-odd-model-key and from-the-\x1b[1menvironment
\x1b[31mE   KeyError: 'total'\x1b[0m
1 failed
"""
ANSWER = "L2: \"KeyError: 'total'\"\nCause: a missing key.\nBasis: "


@pytest.fixture(scope="module")
def forks(tmp_path_factory, prefect_server):
    retries = {"PREFECT_TASKS_DEFAULT_RETRIES": "3", "PREFECT_FLOWS_DEFAULT_RETRIES": "3"}
    with Forks(tmp_path_factory.mktemp("triage"), prefect_server, retries | SECRETS) as forks:
        yield forks


@pytest.fixture
def triage(forks, cli):
    (cli.folder / "ci.log").write_text(LOG)
    own = {"cwd": cli.folder, "env": {"TWOCLOCKS_LEDGER": cli.ledger}}
    return lambda *words, **options: forks(["twoclocks", "triage", *words], **own, **options)


def test_a_triage_is_deferred_resumes_from_standard_input_and_leaks_nothing(cli, triage, witness):
    witness.answer = lambda model, _: ANSWER + ("inferred" if model == "cheap" else "shown")
    witness.override = lambda model, _: too_many("requests per day", 43200) if model == "strong" else None
    flags = ["--url", witness.url, "--model", "cheap", "--model", "strong", "--api-key-env", "MODEL_ACCESS"]

    stopped = json.loads(triage("ci.log", *flags, "--json", status=75).out)
    assert [step["label"] for step in stopped["steps"]] == ["inferred", "quota"]
    witness.override = None
    printed = triage(*flags, stdin=cli.folder / "ci.log").out
    assert "| Cause: a missing key." in printed and "  L2: E   KeyError: 'total'" in printed
    assert (witness.stats()["served"], witness.stats()["refused"]) == (2, 1)

    runs = cli.flow_runs(stopped["triage"])
    assert [run["state_name"] for run in runs] == ["Deferred", "Completed"]
    tasks = cli.task_runs(runs[0], last="step 2")
    assert {run["name"]: run["state_name"] for run in tasks} == {"step 1": "Completed", "step 2": "Deferred"}
    assert "KeyError" not in json.dumps([run["parameters"] for run in runs])
    stored = [pq.read_table(path).to_pylist() for path in cli.ledger.rglob("*.parquet")]
    everything = repr([stored, witness.served, runs, tasks, cli.api("/artifacts/filter", {}), printed])
    assert "postgres://app:[REDACTED]@db" in everything
    assert not [secret for secret in ("hunter22", "odd-model", "from-the-") if secret in everything]


def test_a_made_up_line_exits_1_and_its_answer_is_not_printed(triage, witness):
    witness.answer = lambda *_: 'L40: "disk full"\nCause: buy a disk.\nBasis: shown'
    printed = triage("ci.log", "--url", witness.url, "--model", "a", "--model", "b", status=1).out
    assert "there is no L40" in printed and "buy a disk" not in printed
    assert witness.stats()["served"] == 1


def test_a_wrong_key_exits_2_and_says_to_correct_it(triage, witness):
    witness.override = lambda *_: (401, {}, b'{"error": {"message": "Bad key."}}')
    printed = triage("ci.log", "--url", witness.url, "--model", "a", status=2).out
    assert "Correct the key" in printed and witness.stats()["refused"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [(["gone.log"], "gone.log cannot be read"), (["--slice-tokens", "9"], "slice_tokens")],
)
def test_bad_input_exits_2_before_any_call(triage, witness, words, message):
    assert message in triage(*words, "--url", witness.url, "--model", "a", status=2).err
    assert not witness.served


def test_e_mail_addresses_are_masked_and_what_resembles_one_is_not(cli, triage, witness):
    masked = [
        "Ann <ann.o'neil+ci@mail.example.co.uk>",
        "?to=ann%40example.com&x",
        "änn@exämple.de.",
        "ann@163.com",
    ]
    kept = ["react@18.2.0-rc.one", "git@github.com:a/b.git", "logo@2x.png", "actions/checkout@v4", "root@box"]
    (cli.folder / "ci.log").write_text(LOG + "".join(f"error: {text}\n" for text in masked + kept))
    witness.answer = lambda *_: ANSWER + "shown"
    triage("ci.log", "--url", witness.url, "--model", "a")
    [(_, sent)] = witness.served
    assert "Ann <[REDACTED]>" in sent and "?to=[REDACTED]&x" in sent and all(text in sent for text in kept)
    stored = repr([pq.read_table(path).to_pylist() for path in cli.ledger.rglob("*.parquet")])
    assert not [part for part in ("neil", "example", "mple.de", "163.com") if part in sent + stored]
