"""No key reaches the terminal, the ledger, a report or Prefect, and hiding one changes no grade."""

import json

import pyarrow.parquet as pq
import pytest
import yaml

from fleet import until
from twoclocks.errors import BadInput
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import existing_sweep
from twoclocks.sweep.schedule import stored_sweep

# Every secret holds "zq", near its start, so that a piece of one or a lower-case copy is found too.
SECRETS = {
    "MODEL_ACCESS": "Zq1declaredXk29fLw0Pa\n",
    "SHOP_TOKEN": "Zq2/odd+\"it's\\é 77",
    "DB_PASSWORD": "zqwordy",
    "DATABASE_URL": "postgres://app:zq3inurl9@db/main",
}
HARMLESS = {"KEY": "yes", "TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "1024", "SORT_KEY": "created_at"}
REPORTS = [word for kind in ("html", "markdown", "junit", "csv") for word in (f"--{kind}", f"report.{kind}")]
APP = """
import json, logging, os, urllib.parse

KEY, TOKEN = open("key.txt").read(), os.environ["SHOP_TOKEN"]
SAID = {
    "header": f"Illegal header value {('Bearer ' + KEY).encode()!r}",
    "spellings": f"{TOKEN} {TOKEN!r} {json.dumps(TOKEN)} {urllib.parse.quote_plus(TOKEN)} {TOKEN.encode()}",
    "cut": "x" * 975 + KEY,
    "passwords": "login with zqwordy or zq3inurl9 failed",
    "undeclared": "Authorization: Bearer zq4fromafile0123456789",
}

def answer(case):
    if case["input"] in SAID:
        raise ValueError(SAID[case["input"]])
    if case["input"] == "late":
        os.environ["LATE_KEY"] = "zq5loadedlate42"
        return "zq5loadedlate42"
    if case["input"] == "logs":
        try:
            raise ValueError(KEY)
        except ValueError:
            logging.exception("It went wrong")
    return {"text": f"{KEY} it is", "object": {"token": TOKEN}}.get(case["input"], case["input"])

def score(case, output):
    if output == "logs":
        from prefect import get_run_logger
        get_run_logger().error("It went wrong", exc_info=ValueError(KEY))
    if output == "scorer raises":
        raise KeyError(TOKEN)
    if output == "scorer says":
        return {"passed": True, "why": KEY, "extracted": TOKEN, "details": {"sent": [{KEY: TOKEN}]}}
    return {"passed": "Zq" not in str(output), "why": str(output)[:9].lower()}
"""


def write(cli, cases, **sweep):
    (cli.folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    sweep = {"name": cli.folder.name, "cases": "cases.jsonl", **sweep}
    (cli.folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    cli.env |= SECRETS | HARMLESS
    return sweep["name"]


def stored(cli):
    return repr([pq.read_table(path).to_pylist() for path in cli.ledger.rglob("*.parquet")])


def leaks(*texts):
    whole = " ".join(texts).lower()
    marks = ("zq1d", "zq2/", "zq2%", "zqwordy", "zq3i", "zq4f", "zq5l", "declaredxk")
    return [whole[at - 60 : at + 30] for mark in marks if (at := whole.find(mark)) >= 0]


def test_what_a_function_or_scorer_says_is_masked_everywhere(cli):
    plain = "yes false 1024 created_at"
    inputs = [
        "header",
        "spellings",
        "cut",
        "passwords",
        "undeclared",
        "late",
        "logs",
        "text",
        "object",
        plain,
    ]
    (cli.folder / "app.py").write_text(APP)
    (cli.folder / "key.txt").write_text(
        SECRETS["MODEL_ACCESS"]
    )  # A metered app's variable holds only a token.
    name = write(
        cli,
        [
            {"id": text, "input": text, "expected": plain}
            for text in [*inputs, "scorer raises", "scorer says"]
        ],
        endpoint={"url": "http://127.0.0.1:1/v1", "api_key_env": "MODEL_ACCESS"},
        variants={"app": {"function": "app.py:answer", "columns": ["input"]}},
        scorer={"type": "python", "function": "app.py:score"},
    )
    runs = [
        cli("sweep", "sweep.yaml", *REPORTS, status=3),
        cli("summary", name, *REPORTS, "--json", status=3),
    ]
    results = cli.records(name).query("state == 'terminal'").set_index("case_id")
    assert list(results["passed"][["text", "object", plain]]) == [False, False, True]
    assert results["output"][plain] == plain and "[secret:MODEL_ACCESS]" in results["output"]["text"]
    assert "Illegal header value" in results["message"]["header"]

    [flow_run] = cli.flow_runs(name)
    of_the_run = {"logs": {"flow_run_id": {"any_": [flow_run["id"]]}}}
    logs = until(lambda: "It went wrong" in (text := repr(cli.api("/logs/filter", of_the_run))) and text)
    in_prefect = repr([flow_run, cli.task_runs(flow_run), cli.api("/artifacts/filter", {})])
    runs.append(cli("sweep", "sweep.yaml", "--scorer", "exact", status=3))
    files = [path.read_text() for path in cli.folder.glob("report.*")]
    assert len(files) == 4 and not leaks(repr(runs), stored(cli), logs, in_prefect, *files)


def test_an_error_at_import_is_masked(cli):
    (cli.folder / "app.py").write_text("import os\nraise ValueError('x' * 192 + os.environ['SHOP_TOKEN'])")
    endpoint = {"url": "http://127.0.0.1:1/v1", "api_key_env": "MODEL_ACCESS"}
    write(cli, [{"input": "a", "expected": "a"}], endpoint=endpoint, variants={"a": {"function": "app.py:f"}})
    refusal = cli("sweep", "sweep.yaml", "--json", status=2)
    assert "cannot be loaded: ValueError" in refusal.err and not leaks(repr(refusal))


def test_a_generated_programs_error_is_masked_before_it_is_cut(cli, witness):
    witness.answer = lambda *_: (
        f"def f():\n    raise ValueError('x' * 280 + {SECRETS['MODEL_ACCESS'][::-1]!r}[::-1])"
    )
    endpoint = {"url": witness.url, "api_key_env": "MODEL_ACCESS"}
    cases = [{"input": "Write f.", "test": "assert f()"}]
    write(cli, cases, endpoint=endpoint, variants={"a": "a"}, scorer="tests")
    cli("sweep", "sweep.yaml")
    assert "ValueError: xxx" in stored(cli) and not leaks(stored(cli))


def test_a_secret_in_params_or_a_flag_is_sent_and_not_stored(cli, witness, monkeypatch):
    key, cases = "zq1declared-search-key", [{"input": "What is 1 + 1?", "expected": "2"}]
    name = write(
        cli, cases, endpoint=witness.url, variants={"a": "a"}, params={"search": {"Authorization": key}}
    )
    refusal = cli("sweep", "sweep.yaml", status=2).err
    assert "`Authorization` holds a credential" in refusal and not leaks(refusal) and not witness.served

    cli("sweep", "sweep.yaml", "--prompt", f"{key}: {{{{ input }}}}", env={"SEARCH_KEY": key})
    assert key in str(witness.served) and "$SEARCH_KEY" in stored(cli) and not leaks(stored(cli))
    files = existing_sweep(open_store(cli.ledger), name)
    with pytest.raises(BadInput, match="Set SEARCH_KEY"):
        stored_sweep(files)
    monkeypatch.setenv("SEARCH_KEY", key)
    assert stored_sweep(files)[0].params == {"search": {"Authorization": key}}
