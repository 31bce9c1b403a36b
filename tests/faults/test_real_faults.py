"""Faults made for real, under a whole sweep."""

import asyncio
import contextlib
import random
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from engine import answer, case_calls, files, plan_of, records, sweep, until
from ports import reserved_port
from twoclocks.calls.spend import read_spend
from twoclocks.ledger.service import ledger_app
from twoclocks.ledger.store import open_store
from twoclocks.replay import serving
from twoclocks.results.audit import audit
from twoclocks.results.summary import summarize
from witness import arithmetic

SECRET = "twoclocks:a-secret"
NOISE = "".join(random.Random(0).choices(" \t\n", k=1_000_000))


class LedgerService:
    def app(self):
        return Starlette(routes=[Mount("/ledger", ledger_app(open_store(), SECRET))])


def test_answers_wait_for_a_ledger_service_that_restarts_and_none_is_paid_twice(witness):
    witness.holds = lambda number: number > 5
    with reserved_port() as port, contextlib.ExitStack() as service:
        address = service.enter_context(serving(LedgerService(), port=port)).removesuffix("/v1")

        async def restart(run):
            await until(lambda: case_calls(witness) == 5 + 4)
            service.close()
            witness.holds = None
            await asyncio.sleep(1)
            assert len(records("terminal")) <= 5 and case_calls(witness) == 9 <= len(records("intent")) < 60
            service.enter_context(serving(LedgerService(), port=port))

        store = open_store(address, {"secret": SECRET})
        summary = sweep(plan_of(witness.url, 60), store, restart, concurrency=4)
    assert (summary["variants"]["a"]["passed"], summary["calls"], case_calls(witness)) == (45, 60, 60)
    assert read_spend(open_store(), 0)["tokens"] == witness.tokens
    assert audit(files())["ok"]


def on_small_disk(disk, kept, command):
    """A tmpfs in a namespace of its own. Its files are copied to `kept` before it goes."""
    script = 'd=$1 k=$2; shift 2; mount -t tmpfs -o size=160k none "$d" || exit 99; '
    script += '"$@"; status=$?; cp -r "$d" "$k"; exit $status'
    return ["unshare", "-rm", "sh", "-c", script, "-", disk, kept, *command]


def test_a_full_disk_stops_the_calls_and_the_sweep_resumes_once_there_is_room(cli, witness):
    disk = cli.folder / "disk"
    disk.mkdir()
    words = ["sweep", cli.cases(60), "--url", witness.url, "--model", "a", "--concurrency", "2", "--json"]
    command = [sys.executable, "-m", "twoclocks", *words]
    cli.ledger.parent.mkdir(exist_ok=True)
    if shutil.which("unshare") and not subprocess.call(on_small_disk(disk, cli.folder / "trial", ["true"])):
        command, cause = (
            on_small_disk(disk, cli.ledger, [*command, "--ledger", disk]),
            "No space left on device",
        )
    else:  # A limit on the size of a file, which the commit of one long answer passes.
        witness.answer = lambda model, prompt: arithmetic(model, prompt) + NOISE * (case_calls(witness) == 5)
        command, cause = ["sh", "-c", 'ulimit -f 128; exec "$@"', "-", *command], "File too large"
    full = cli.finish(cli.spawn(command), 75)
    assert "no further call is made" in full.json["error"] and cause in full.err

    before = summarize(files("cases"))["variants"]["a"]
    assert 0 < before["terminal"] <= case_calls(witness) <= len(records("intent", "cases")) < 60
    after = cli(*words).json["variants"]["a"]
    assert (after["terminal"], after["passed"]) == (60, 45)
    assert case_calls(witness) - 60 <= before["intent_without_commit"] <= 2
    assert audit(files("cases"))["ok"]


@pytest.mark.parametrize(
    ("damage", "said"),
    [(Path.unlink, "is missing"), (lambda path: path.write_bytes(path.read_bytes()[:500]), "is damaged")],
)
def test_every_command_names_a_bad_file_and_no_call_is_made(cli, witness, damage, said):
    sweep(plan_of(witness.url, 2))
    witness.reset()
    file = cli.ledger / files().commit_path(4)
    damage(file)
    resume = ["sweep", cli.cases(3), "--name", "s", "--url", witness.url, "--model", "a"]
    for words, status in ((["summary", "s"], 2), (resume, 2), (["audit", "s"], 1)):
        finished = cli(*words, status=status)
        assert f"{file} {said}" in finished.out + finished.err and "%" not in finished.out
    assert not witness.served


@contextlib.contextmanager
def endless(chunk, pause_s, sent):
    """Answers 0 to all but case c1, whose reply is up to a gigabyte of `chunk`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bad = b"What is 1 " in self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                while bad and sum(sent) < 2**30 and not over.wait(pause_s):
                    sent.append(self.wfile.write(chunk))
                self.wfile.write(answer("0")[2])

        def log_message(self, *_):
            pass

    over = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            over.set()
            server.shutdown()


@pytest.mark.parametrize(
    ("size", "pause_s", "timeout", "reason", "said"),
    [(1, 0.02, 2, "timeout", "within 2 s"), (2**20, 0, 120, "server_error", "larger than 16 MiB")],
    ids=["a drip", "a gigabyte"],
)
def test_a_reply_with_no_end_defers_its_unit_alone(size, pause_s, timeout, reason, said):
    sent = []
    with endless(b" " * size, pause_s, sent) as url:
        summary = sweep(plan_of({"url": url, "timeout": timeout}, 4), max_attempts=1)
    variant = summary["variants"]["a"]
    assert (variant["terminal"], variant["deferrals"], variant["bounds"]) == (3, {reason: 1}, [0.25, 0.5])
    assert said in summary["deferrals"][reason]["message"]
    assert 0 < sum(sent) < 2**26 and read_spend(open_store(), 0)["estimated"] > 0
