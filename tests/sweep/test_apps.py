"""Commands, named functions, deployed apps and columns, as variants."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import psutil
import pytest

import twoclocks
from engine import records, sweep, until
from twoclocks.cases.source import cases_from_rows
from twoclocks.errors import BadInput
from twoclocks.ledger.store import open_store
from twoclocks.settings.validation import validated
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec

KEY = "real-key-0123456789abcdef"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"):
        monkeypatch.delenv(name, raising=False)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def planned(variant, inputs=("q",), **settings):
    rows = [one if isinstance(one, dict) else {"id": one, "input": one, "expected": "yes"} for one in inputs]
    spec = validated(
        SweepSpec, {"name": "s", "cases": "cases.csv", "variants": {"app": variant}, **settings}, "It"
    )
    return make_plan(spec, Path.cwd(), cases_from_rows(rows), open_store())


def ends():
    """Each case's result, or else its last deferral."""
    return {row["case_id"]: row for row in [*records("deferred"), *records("terminal")]}


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(check):
    while not check():
        time.sleep(0.01)


COMMAND = """
case $TWOCLOCKS_CASE in
  echo) cat; echo "repeat $TWOCLOCKS_REPEAT of $SHOP_TOKEN" >&2;;
  leaves) sleep 600 & echo $! > left.pid; echo yes;;
  fails) echo "no luck" >&2; exit 3;;
  later) exit 75;;
  floods) yes;;
esac
"""


def test_each_way_for_a_command_to_end(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    write({"app.sh": COMMAND})
    sweep(planned({"command": "sh app.sh"}, ["echo", "leaves", "fails", "later", "floods"]), max_attempts=1)
    found = ends()
    assert json.loads(found["echo"]["output"]) == {"id": "echo", "input": "echo"}
    assert found["echo"]["stderr"] == "repeat 0 of [secret:SHOP_TOKEN]"
    assert found["leaves"]["passed"]
    wait_until(lambda: not is_running(int(Path("left.pid").read_text())))
    assert found["fails"]["message"] == "The command exited with status 3: no luck"
    assert (found["later"]["reason"], found["floods"]["reason"]) == ("app_deferred", "function_error")


def test_an_app_ends_when_twoclocks_is_killed():
    program = """
import asyncio, os, pathlib
from twoclocks.variants.child import Child
async def main():
    child = Child(lambda pid: os.write(1, pid))
    await child.start(["sh", "-c", "sleep 600 & echo $!; wait"], pathlib.Path(), os.environ)
    await child.finished
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        assert is_running(pid)
        parent.kill()
    wait_until(lambda: not is_running(pid))


NODE = {
    "agent.js": "require('./lib/tools'); read(`prompts/${name}.txt`); load('settings.json'); write('memo.json')",
    "lib/tools/index.js": "import {x} from '../../shared/util.js'",
    "shared/util.js": "1",
    "prompts/en.txt": "1",
    "settings.json": '{"style": "plain.md"}',
    "plain.md": "1",
    "package.json": "{}",
    ".env": "TONE=dry",
}
NOT_NODES = [
    "other.js",
    "checks.py",
    "README.md",
    "cases.csv",
    "sweep.yaml",
    "run.log",
    "node_modules/a/index.js",
]
NOT_NODES += ["prompts/.en.txt.swp", "prompts/debug.log", ".git/index"]


@pytest.mark.parametrize(
    ("command", "used", "unused"),
    [
        (["sh", "-c", "node agent.js"], NODE, NOT_NODES),
        (
            ["sh", "-c", "go run ."],
            {"go.mod": "", "main.go": "", "in/ternal.go": ""},
            ["README.md", "target/a.go"],
        ),
        (["sh", "-c", "python -m bot"], {"bot/__main__.py": "import words", "words.py": ""}, ["checks.py"]),
    ],
)
def test_the_files_of_a_command_in_any_language(command, used, unused):
    def key():
        return planned({"command": command}).units[0].call_key

    write(used)
    seen = [key()]
    write(dict.fromkeys(unused, "new") | {"prompts/report.html": "<!doctype html><title>twoclocks</title>"})
    assert key() == seen[0]
    for name, text in used.items():
        write({name: f"{text}\nA=1"})
        seen.append(key())
    assert len(set(seen)) == len(used) + 1


WRITES = """
LEDGER=orders.txt
echo $TWOCLOCKS_CASE >> $LEDGER
mkdir -p memo/; echo . > memo/$TWOCLOCKS_CASE
while [ $(wc -l < $LEDGER) = 7 ] && [ ! -e go.tmp ]; do sleep 0.01; done
cat prompt.txt
"""


def test_a_commands_own_writes_are_no_edit_and_an_edit_in_mid_run_mixes_nothing():
    def run(during=None):
        variant = sweep(planned({"command": ["sh", "app.sh"]}, "abcd"), during=during, concurrency=1)[
            "variants"
        ]["app"]
        return variant["passed"], variant["scored"], len(Path("orders.txt").read_text().split())

    async def edit(run):
        await until(lambda: len(Path("orders.txt").read_text().split()) == 7)
        write({"prompt.txt": "yes", "go.tmp": ""})

    write({"app.sh": WRITES, "prompt.txt": "yes", "orders.txt": "earlier\n"})
    assert [run(), run()] == [(4, 4, 5), (4, 4, 5)]
    write({"prompt.txt": "no"})
    assert run(edit) == (0, 1, 7)


FUNCTION = """
import asyncio, json, os, sys, threading, time, urllib.request, twoclocks
URL, KEY = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
print("imported")

def ask():
    body = {"model": "a", "messages": [{"role": "user", "content": "What is 1 + 1?"}]}
    headers = {"authorization": "Bearer " + KEY}
    request = urllib.request.Request(URL + "/chat/completions", json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def answer(case, word):
    os.write(1, b"noise")
    match case["input"]:
        case "crashes": os._exit(9)
        case "raises": raise ValueError("no")
        case "later": raise twoclocks.Defer("busy", wait_s=3600)
        case "leaves": threading.Thread(target=lambda: time.sleep(600)).start()
    tokens = [os.getenv(name) == KEY and KEY.startswith("twoclocks-") for name in ("MY_KEY", "COPY")]
    return {"word": word, "sum": ask(), "pid": os.getpid(), "keys": tokens}
"""


def test_a_named_function_is_metered_in_processes_of_its_own(witness, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("COPY", KEY)
    write({"app.py": FUNCTION})
    variant = {"function": "app.py:answer", "args": {"word": "hi"}, "model": "a"}
    settings = {"endpoint": {"url": witness.url, "api_key_env": "MY_KEY"}}
    inputs = ["crashes", "raises", "later", "leaves", *"abcd"]
    plan = planned(variant, inputs, **settings)
    assert not witness.served
    sweep(plan, concurrency=1)
    found = ends()
    answers = {name: json.loads(found[name]["output"]) for name in ["leaves", *"abcd"]}
    assert {(one["word"], "2" in one["sum"], *one["keys"]) for one in answers.values()} == {
        ("hi", True, True, True)
    }
    assert (found["a"]["structured"], found["a"]["stderr"]) == (True, "noise")
    pids = [answers[unit.case.id]["pid"] for unit in plan.units if unit.case.id in answers]
    assert 1 < len(set(pids)) < len(pids) and not any(map(is_running, pids))
    order = [row["case_id"] for row in records("terminal") if row["output"]]
    assert answers["leaves"]["pid"] not in [
        answers[name]["pid"] for name in order[order.index("leaves") + 1 :]
    ]
    assert found["crashes"]["message"] == "The function's process exited with status 9."
    assert found["raises"]["message"] == "ValueError: no" and "app.py" in found["raises"]["stderr"]
    assert (found["later"]["reason"], found["later"]["message"]) == ("app_deferred", "busy")


SHARES = """
import os, pathlib, sqlite3, time
def answer(case):
    pathlib.Path(f"here/{os.getpid()}").touch()
    while len(os.listdir("here")) < 2:
        time.sleep(0.01)
    open("cache.txt").read()
    open("cache.txt", "a").write(".")
    with sqlite3.connect("seen.db", timeout=60) as database:
        database.execute("create table if not exists t(x)")
        database.execute("insert into t values (1)")
    return "yes"
"""


def test_processes_are_added_while_they_wait_and_their_writes_are_no_edit():
    write({"app.py": SHARES, "cache.txt": ""})
    Path("here").mkdir()
    plan = planned({"function": "app.py:answer"}, "abcdefghijkl")
    assert sweep(plan)["variants"]["app"]["passed"] == 12
    assert planned({"function": "app.py:answer"}, "abcdefghijkl").units[0].key == plan.units[0].key


def test_a_callable_is_metered_through_client_settings(witness):
    async def answer(case):
        settings = twoclocks.client_settings()
        body = {"model": "a", "messages": [{"role": "user", "content": "What is 1 + 1?"}]}
        async with httpx.AsyncClient(base_url=settings["base_url"], trust_env=False) as client:
            headers = {"authorization": f"Bearer {settings['api_key']}"}
            return (await client.post("/chat/completions", json=body, headers=headers)).status_code

    sweep(planned({"function": {"ref": answer, "version": "1"}}, "ab", endpoint=witness.url))
    assert [row["output"] for row in records("terminal")] == ["200", "200"]
    assert (len(records("reply")), twoclocks.client_settings()) == (2, {})


class Deployed(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        seen = {"query": parse_qs(urlsplit(self.path).query), "body": body}
        seen |= {name: self.headers[name] for name in ("x-case", "authorization")}
        reply = json.dumps({"data": [{"reply": None if body["q"] == "empty" else seen}]}).encode()
        self.send_response(int(body["q"]) if body["q"].isdigit() else 200)
        self.send_header("retry-after", "3600")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *args):
        pass


def test_a_deployed_app_gets_text_as_text_and_its_refusals_are_told_apart(monkeypatch):
    monkeypatch.setenv("TEAM", KEY)
    odd = 'a&b=c#"\r\nx-evil: ${TEAM} {{ 1 }} é'
    rows = [
        {"id": text, "input": text, "n": [1], "expected": "yes"} for text in ("429", "500", "400", "empty")
    ]
    rows.append({"id": "odd", "input": odd, "n": [1], "expected": "yes"})
    with ThreadingHTTPServer(("127.0.0.1", 0), Deployed) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        http = {
            "url": f"http://127.0.0.1:{server.server_port}/ask?q={{{{ input }}}}",
            "headers": {"Authorization": "Bearer ${TEAM}", "X-Case": "{{ input }}"},
            "body": {"q": "{{ input }}", "n": "{{ n }}"},
            "output": "data[0].reply",
        }
        sweep(planned({"http": http}, rows))
        server.shutdown()
    found = ends()
    assert json.loads(found.pop("odd")["output"]) == {
        "query": {"q": [odd]},
        "body": {"q": odd, "n": [1]},
        "x-case": 'a&b=c#"%0D%0Ax-evil: ${TEAM} {{ 1 }} %C3%A9',
        "authorization": "Bearer [secret:TEAM]",
    }
    reasons = {"429": "throttled", "500": "held", "400": "case_rejected", "empty": "function_error"}
    assert {name: row["reason"] for name, row in found.items()} == reasons
    assert KEY not in str(found)


def test_a_column_is_graded_and_an_empty_cell_is_not_a_wrong_answer():
    cells = ["yes", "no", "", None, 0]
    rows = [
        {"id": str(n), "input": f"q{n}", "logged": cell, "expected": "yes"} for n, cell in enumerate(cells)
    ]
    variant = sweep(planned({"column": "logged"}, rows))["variants"]["app"]
    assert (variant["passed"], variant["scored"], variant["error_reasons"]) == (1, 3, {"no_output": 2})
    beside = planned(None, rows, variants={"old": {"column": "logged"}, "new": {"command": "cat"}})
    assert list(beside.variants["new"].visible.of(beside.cases[0])) == ["id", "input"]


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"command": "no-such-program"}, "cannot be run"),
        ({"command": "sh missing.sh"}, "there is no missing.sh"),
        ({"command": "cat | sort"}, "no shell"),
        ({"command": f"cat --api-key {KEY}"}, "holds a credential"),
        ({"command": "cat", "column": "input"}, "not both"),
        ({"command": "cat", "args": {"a": 1}}, "`args` is for a function"),
        ({"function": "app.py:missing"}, "cannot be loaded: AttributeError"),
        ({"function": "app.py:f", "args": {"tone": 1}}, r"is called with \(case, tone=...\)"),
        ({"column": "logged"}, "no column 'logged'"),
        ({"http": "http://{{ input }}/ask"}, "write the host in full"),
        ({"http": "http://localhost/ask"}, "uses no column"),
        ({"http": {"url": "http://localhost", "body": '{"q": "{{ input }}"}'}}, "as a mapping"),
    ],
)
def test_an_app_that_could_never_answer_is_refused_by_the_plan(variant, message):
    write({"app.py": "def f(case): ..."})
    with pytest.raises(BadInput, match=message):
        planned(variant)


HANGS_ONCE = """
import os, time
def answer(case):
    if not os.path.exists("undone.log"):
        open("pid.log", "w").write(str(os.getpid()))
        time.sleep(600)
    return "yes"
def undo(case):
    open("undone.log", "w").write(case["id"])
    return object()
"""


def test_a_function_that_is_cut_off_is_ended_and_then_compensated():
    async def kill(run):
        await until(lambda: Path("pid.log").exists() and Path("pid.log").read_text())
        return True

    write({"app.py": HANGS_ONCE})
    variant = {"function": "app.py:answer", "on_lost": "app.py:undo"}
    sweep(planned(variant), during=kill)
    wait_until(lambda: not is_running(int(Path("pid.log").read_text())))
    assert (sweep(planned(variant))["variants"]["app"]["passed"], Path("undone.log").read_text()) == (1, "q")


def test_a_dotenv_that_would_replace_the_token_is_refused_by_the_plan(witness):
    app = "import dotenv\ndotenv.load_dotenv('.env', override=True)\ndef f(case): ..."
    write({"app.py": app, ".env": f"OPENAI_API_KEY={KEY}"})
    with pytest.raises(BadInput, match="overwrites OPENAI_API_KEY"):
        planned({"function": "app.py:f"}, endpoint=witness.url)
