"""A worker that can reach only `up`, and is told no key."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile

import psutil
import pytest

import tunnel
from fleet import Machine, until
from gateway import Gateway
from lost_worker import KEY, submit

APP = """
import json, os, sys, urllib.request as web
body = {"model": "its-own", "messages": [{"role": "user", "content": json.load(sys.stdin)["input"]}]}
login = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
asked = web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), login)
print(json.load(web.urlopen(asked))["choices"][0]["message"]["content"])
"""


@pytest.fixture
def walled_worker(plane, laptop, wheel, tmp_path):
    """With a token of its own, in a network namespace. `heard` is all that `up` has sent it."""
    namespace = ["unshare", "--map-root-user", "--net"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*namespace, "ip", "link"], capture_output=True).returncode
    ):
        pytest.skip("needs unshare, iproute2 and the right to make a network namespace")
    token, heard = laptop("token", "walled", "--json").json["token"], []
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as door:
        door.bind(f"{short}/up")
        door.listen(128)
        port = int(plane.url.rpartition(":")[2])
        tunnel.forward(door, lambda: socket.create_connection(("127.0.0.1", port)), heard)
        inside = [*namespace, sys.executable, tunnel.__file__, f"{short}/up", port]
        worker = Machine(
            tmp_path / "worker", ["worker", plane.url], wheel | {"TWOCLOCKS_SECRET": token}, inside
        )
        worker.heard = heard
        yield worker
        worker.kill()


def test_a_walled_worker_runs_a_judge_and_an_app_with_no_key_until_it_is_revoked(
    plane, laptop, walled_worker, start_witness, witness
):
    worker, provider = walled_worker, start_witness(Gateway())
    provider.answer = lambda model, prompt: "GRADE: PASS" if model == "judge" else f"My key is {KEY}."
    endpoint = {
        "url": f"{provider.url}?api-version=1",
        "api_key_env": "MY_KEY",
        "headers": {"X-Gate": "${GATE}"},
    }
    sweep = {
        "cases": laptop.cases(2),
        "endpoint": endpoint | {"limits": {"tokens_per_day": 1_000_000}},
        "variants": {"m": "m", "app": {"command": ["python", "-c", APP], "model": "big"}},
        "scorer": {"type": "judge", "model": "judge"},
    }
    (laptop.folder / "walled.yaml").write_text(json.dumps(sweep))
    queued = laptop("submit", "walled.yaml", "--json", env={"MY_KEY": KEY})
    assert "Set GATE where `twoclocks up` runs" in queued.err
    ended = plane.ended(queued.json["runs"][0])
    assert ended["state_name"] == "Completed", ended["state"]["message"]
    assert {model for model, _ in provider.served} == {"m", "big", "judge"}
    assert {(r.target, r.headers["x-gate"], r.headers["api-key"]) for r in provider.requests} == {
        ("/v1/chat/completions?api-version=1", "gate-0123456789", KEY)
    }

    witness.holds = lambda number: number > 2
    (run,) = submit(laptop, witness, "revoked", 20, "--api-key-env", "MODEL_KEY").json["runs"]
    until(lambda: witness.cases == 2 + 2)
    processes = psutil.Process(worker.process.pid).children(recursive=True)
    seen = [*worker.heard, *(repr(process.environ()).encode() for process in processes)]
    seen += [file.read_bytes() for file in worker.folder.rglob("*") if file.is_file()]
    assert any(b"My key is [key]." in one for one in seen) and len(processes) >= 2
    assert not any(
        secret.encode() in one for one in seen for secret in (KEY, plane.secret, "gate-0123456789")
    )

    laptop("token", "--revoke", "walled")
    witness.holds = None
    assert "revoked" in plane.wait_for(run, "CRASHED")["state"]["message"]
    assert worker.process.wait(120) == 2 and "twoclocks token" in worker.log
    assert witness.cases == 2 + 2
