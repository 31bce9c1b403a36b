"""The user's own app and scorer, through the command and the Python API."""

import contextlib
import gzip
import json
import sqlite3
import sys
from pathlib import Path

import pytest

from engine import reply
from twoclocks import read_units
from twoclocks.replay import Replay, read_recording, serving
from witness import Witness

BASELINE = Path(__file__).parents[2] / "data/examples/rerank/baseline.py"
APP = """
import helper
def answer(case):
    with open("calls.txt", "a") as log:
        log.write(".")
    return helper.shape(case["input"]) + open("prompt.txt").read()
"""
SWEEP = "cases: cases.csv\nscorer: checks.py:right\nvariants:\n  app: {function: app.py:answer}\n"


def test_an_edit_runs_the_app_again_and_a_report_or_a_scorer_does_not(cli):
    def after(files, *words):
        for name, text in files.items():
            (cli.folder / name).write_text(text)
        passed = cli("sweep", "sweep.yaml", "--json", *words).json["variants"]["app"]["passed"]
        return passed, len((cli.folder / "calls.txt").read_text())

    files = {"app.py": APP, "helper.py": "shape = str.upper", "prompt.txt": "", "sweep.yaml": SWEEP}
    files |= {"cases.csv": "input,expected\na,A\nb,B\n", "rule.py": "WANTED = True"}
    files["checks.py"] = (
        "import rule\ndef right(case, output): return (output in case.expected) == rule.WANTED"
    )
    assert after(files, "--html", "report.html") == (2, 2)
    assert after({"rule.py": "WANTED = False", "out.txt": "A report"}) == (0, 2)
    assert after({"helper.py": "shape = str.lower"}) == (2, 4)
    assert after({"prompt.txt": "!"}, "--name", "second", "--reuse", "sweep") == (2, 6)


START = """
import asyncio, functools, importlib, json, os, pkgutil, sqlite3, subprocess, sys, dotenv, pyarrow.csv
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
HERE = Path(__file__).parent
"""
# What the function returns, the file or $variable that is edited, its text, and the rest of the app.
WAYS = {
    "suffix": ("Path(__file__).with_suffix('.txt').read_text()", "suffix.txt", "%s", ""),
    "packaged": ("files('texts').joinpath('a.txt').read_text()", "texts/a.txt", "%s", ""),
    "values": ("SET['STYLE']", ".env", "STYLE=%s", "SET = dotenv.dotenv_values(HERE / '.env')"),
    "path": ("sys.path.insert(0, str(HERE / 'src')) or __import__('core').X", "src/core.py", "X = '%s'", ""),
    "plugin": (
        "[importlib.import_module(m.name).X for m in pkgutil.iter_modules(['bots'], 'bots.')][0]",
        *("bots/a.py", "X = '%s'", ""),
    ),
    "listed": ("''.join(open(n).read() for n in os.listdir() if n.endswith('.rst'))", "a.rst", "%s", ""),
    "added": ("min(path.read_text() for path in HERE.glob('*.adoc'))", "%s.adoc", "%s", ""),
    "names": ("min(os.listdir('names'))", "names/%s", "%s", ""),
    "pool": ("ThreadPoolExecutor().submit(Path('pool.txt').read_text).result()", "pool.txt", "%s", ""),
    "both": ("json.load(open('both.json', 'r+'))", "both.json", '"%s"', ""),
    "child": ("subprocess.check_output(['sh', 'child.sh'], text=True)", "child.sh", "echo %s", ""),
    "native": ("pyarrow.csv.read_csv('native.csv')['a'][0].as_py()", "native.csv", "a\n%s\n", ""),
    "shares": ("shared.prompt()", "shared.txt", "%s", "import shared"),
    "shares_too": ("shared.prompt()", "shared.txt", "%s", "import shared"),
    "database": ("sqlite3.connect('kb.db').execute('select v from kb').fetchone()[0]", "kb.db", "", ""),
    "held": (
        "DB.execute('select v from kb').fetchone()[0]",
        *("held.db", "", "DB = sqlite3.connect('held.db', check_same_thread=False)"),
    ),
    "logs": (
        "DB.executescript('insert into log values (1)').execute('select v from kb').fetchone()[0]",
        *("logs.db", "", "DB = sqlite3.connect('logs.db', check_same_thread=False)"),
    ),
    "computed": ("os.environ['BOT_' + 'tone'.upper()]", "$BOT_TONE", "", ""),
    "expanded": ("os.path.expandvars(open('conf.ini').read())", "$MOOD", "", ""),
    "key": ("os.getenv('PROMPT_KEY')", "$PROMPT_KEY", "", ""),
    "limit": ("os.getenv('MAX_TOKEN')", "$MAX_TOKEN", "", ""),
}
# One process for all the ways, where a sweep would start several for each.
CALL_EACH = """
import asyncio, json, pathlib, sys
from twoclocks.ledger.store import open_store
from twoclocks.usercode.code import UserCode, Watching
codes = [UserCode.model_validate(f"{name}.py:answer") for name in sys.argv[1:]]
for code in codes:
    code.load(pathlib.Path(), Watching(ledger=open_store()))
for code in codes:
    print(json.dumps([code.identity(), asyncio.run(code.call({})).strip()]))
"""


def test_an_edit_is_seen_however_the_app_reads(cli):
    def put(name, text):
        (cli.folder / name).parent.mkdir(exist_ok=True)
        (cli.folder / name).write_text(text)

    def edit(word):
        for _, place, text, _ in WAYS.values():
            if place.startswith("$"):
                env[place[1:]] = word
            elif place.endswith(".db"):
                with contextlib.closing(sqlite3.connect(cli.folder / place)) as database:
                    database.executescript(
                        "create table if not exists log(x); drop table if exists kb;"
                        f"create table kb as select '{word}' as v"
                    )
            else:
                put(place.replace("%s", word), text % word)

    def swept():
        done = cli.finish(cli.spawn([sys.executable, "-c", CALL_EACH, *WAYS], env=env), 0)
        put("report.html", done.out)
        return dict(zip(WAYS, map(json.loads, done.out.splitlines()), strict=True))

    env = {}
    for name, (returned, _, _, rest) in WAYS.items():
        put(f"{name}.py", f"{START}{rest}\ndef answer(case): return {returned}")
    put("shared.py", "import functools\n@functools.cache\ndef prompt(): return open('shared.txt').read()")
    put("texts/__init__.py", "")
    put("conf.ini", "${MOOD}")
    edit("good")
    first = swept()
    assert swept() == first
    edit("evil")
    second = swept()
    assert swept() == second
    for name in WAYS:
        assert (first[name][1], second[name][1], first[name][0] != second[name][0]) == (
            "good",
            "evil",
            True,
        ), name


RETURNS = """
import dataclasses, decimal, enum, pydantic, pydantic_settings
class Model(pydantic.BaseModel):
    a: decimal.Decimal
@dataclasses.dataclass
class Record:
    a: Model
class Word(enum.StrEnum):
    GOOD = "good"
class Keys(pydantic_settings.BaseSettings, env_file="conf/prod.env"):
    llm_api_key: str
async def stream():
    yield "go"
    yield "od"
def answer(case):
    return eval(case["input"])
"""


def test_what_a_function_returns_is_stored_as_its_value_and_without_keys(cli):
    stored = {
        "Record(Model(a='1.5'))": '{"a": {"a": 1.5}}',
        "decimal.Decimal('1.50')": "1.50",
        "Word.GOOD": "good",
        "(piece for piece in ['go', 'od'])": "good",
        "stream()": "good",
        "{'a': 'It is' + chr(10) + 'good'}": '{"a": "It is\\ngood"}',
        "Keys().llm_api_key": "[secret:LLM_API_KEY]",
        "'beside' + '-0123456789'": "[secret:SHOP_TOKEN]",
    }
    refused = {"object()": "returned a object", "iter([1])": "yielded a int"}
    shaped = "'sk-proj-' + '0f8e7d6c5b4a3928' * 2"
    rows = [{"id": text, "input": text, "expected": "good"} for text in [*stored, *refused]]
    rows.append({"id": shaped, "input": shaped, "expected": "sk-proj"})
    (cli.folder / "conf").mkdir()
    files = {"app.py": RETURNS, "cases.json": json.dumps(rows), ".env": "SHOP_TOKEN='beside-0123456789'"}
    files["conf/prod.env"] = "LLM_API_KEY=read-0123456789"
    files["s.yaml"] = "cases: cases.json\nscorer: contains\nvariants: {app: {function: app.py:answer}}"
    for name, text in files.items():
        (cli.folder / name).write_text(text)
    cli("sweep", "s.yaml", status=3)
    results = cli.records("s").query("state == 'terminal'").set_index("case_id")
    assert dict(results.output[list(stored)]) == stored
    assert all(results.passed[text] == ("good" in output) for text, output in stored.items())
    assert all(message in results.message[text] for text, message in refused.items())
    assert results.passed[shaped] and results.output[shaped].startswith("[secret:key-")


NOTEBOOK = """
import sys, httpx, twoclocks
client, calls, settings = httpx.AsyncClient(trust_env=False), [], {"model": "a"}

async def ask(case):
    body = settings | {"messages": [{"role": "user", "content": "What is 1 + 1?"}]}
    calls.append(await client.post(sys.argv[1] + "/chat/completions", json=body))
    return str(calls[-1].status_code)

for model in "aab":
    settings["model"] = model
    result = twoclocks.run_sweep({"name": "s", "variants": {"f": ask}}, cases=[{"input": "q", "expected": "200"}])
    print(result.summary["variants"]["f"]["passed"], len(calls))
"""


def test_an_async_client_serves_several_sweeps_of_one_process(cli, witness):
    done = cli.finish(cli.spawn([sys.executable, "-c", NOTEBOOK, witness.url]), 0)
    assert done.out.splitlines() == ["1 1", "1 1", "1 2"]


class EqualScores(Witness):
    async def _route(self, path, body):
        indices = range(len(json.loads(body)["documents"]))
        return reply(200, {"results": [{"index": index, "relevance_score": 0.5} for index in indices]})


def test_the_order_of_the_file_gives_a_reranker_no_advantage(cli, start_witness):
    documents = ["relevant", "b", "c", "d"]
    orders = {"first": documents, "last": documents[::-1]}
    rows = [
        {"input": f"query {n}", "documents": order, "expected": "relevant", "tags": place}
        for n in range(20)
        for place, order in orders.items()
    ]
    (cli.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    variants = {"equal": {"model": "m", "rerank": True}, "overlap": {"function": f"{BASELINE}:rank"}}
    sweep = {"cases": "cases.jsonl", "endpoint": start_witness(EqualScores()).url, "scorer": "ranking"}
    (cli.folder / "ties.yaml").write_text(json.dumps(sweep | {"variants": variants}))
    cli("sweep", "ties.yaml")
    units = read_units("ties", cli.ledger)
    passed = units.groupby(["variant", units.tags.str[0]]).passed.sum()
    for variant in variants:
        assert 0 < passed[variant, "first"] == passed[variant, "last"] < 10


EDITED_MEANWHILE = """
import os, pathlib
def answer(case):
    prompt = open("prompt.txt").read() + "".join(p.read_text() for p in pathlib.Path().glob("*.md"))
    if os.environ.get("PYTEST_EDIT"):
        os.system("printf y > prompt.txt")  # As an editor would, unseen.
    return prompt
"""


def test_an_edit_during_a_run_never_mixes_answers_and_a_globs_first_match_is_an_edit(cli):
    def run(prompt, status=0, edit=""):
        (cli.folder / "prompt.txt").write_text(prompt)
        words = ["sweep", "sweep.yaml", "--concurrency", 1, "--json"]
        variant = cli(*words, status=status, env={"PYTEST_EDIT": edit}).json["variants"]["app"]
        return variant["passed"], variant["scored"], variant["deferrals"]

    (cli.folder / "app.py").write_text(EDITED_MEANWHILE)
    (cli.folder / "cases.csv").write_text("input,expected\na,x\nb,x\nc,x\nd,x\n")
    (cli.folder / "sweep.yaml").write_text("cases: cases.csv\nvariants: {app: {function: app.py:answer}}")
    assert run("x", 75, "yes") == (1, 1, {"interrupted": 3})
    assert run("x") == (4, 4, {})
    (cli.folder / "shot.md").write_text("!")
    assert run("x") == (0, 4, {})


def test_the_example_app_is_metered_and_passes_its_gate(cli):
    cli("init", "--app", "evals")
    with serving(Replay(read_recording(cli.folder / "evals/replies.jsonl"))) as url:
        sweep = cli.folder / "evals/sweep.yaml"
        sweep.write_text(sweep.read_text().replace("http://127.0.0.1:8901/v1", url))
        app = cli("sweep", "evals/sweep.yaml", "--json").json["variants"]["app"]
    assert (app["passed"], app["scored"], app["calls"]) == (5, 6, 6)
    assert "is yours" in cli("init", "--app", "evals", status=2).err


UNFLUSHED = """
import atexit, gzip, threading

plain, packed = open("plain.log", "w"), gzip.open("packed.gz", "wt")
atexit.register(lambda: plain.write("end"))

class Notes:
    file = open("of-a-class.log", "w")

def right(case, output):
    for file in (plain, packed, Notes.file):
        file.write("x")
    return True

threading.Thread(target=lambda holds: threading.Event().wait(), args=[right], daemon=True).start()
"""


@pytest.mark.parametrize("way", ["command", "program", "callable"])
def test_what_a_scorer_writes_and_never_flushes_is_saved(cli, witness, way):
    (cli.folder / "checks.py").write_text(UNFLUSHED)
    if way == "command":
        cli("sweep", cli.cases(3), "--url", witness.url, "--model", "m", "--scorer", "checks.py:right")
    else:
        settings = {"name": "s", "cases": cli.cases(3), "endpoint": witness.url, "variants": {"m": "m"}}
        start, scorer = (UNFLUSHED, "right") if way == "callable" else ("", "'checks.py:right'")
        program = f"{start}\nimport twoclocks; twoclocks.run_sweep(dict({settings}, scorer={scorer}))"
        (cli.folder / "program.py").write_text(program)
        cli.finish(cli.spawn([sys.executable, "program.py"]), 0)
    assert (cli.folder / "plain.log").read_text() == "xxxend"
    assert (cli.folder / "of-a-class.log").read_text() == "xxx"
    assert gzip.decompress((cli.folder / "packed.gz").read_bytes()) == b"xxx"


def test_what_a_scorer_leaves_unflushed_in_a_file_that_it_reads_is_no_edit(cli, witness):
    (cli.folder / "checks.py").write_text(
        "log = open('seen.log', 'a+')\ndef right(case, output): return bool(log.write('x'))"
    )
    cases = cli.cases(3)
    for _ in range(2):
        cli("sweep", cases, "--url", witness.url, "--model", "m", "--scorer", "checks.py:right")
    assert (cli.folder / "seen.log").read_text() == "xxx"
