"""An endpoint's settings from the command line, for each command that calls a model."""

import signal
import time

import pytest

from engine import failure
from fleet import until
from gateway import Gateway, output_limit, reasoning_model

ENV = {"GATE": "pass/word+41 of the gate", "AZURE_OPENAI_API_KEY": "azure-0123456789abcdef"}
HEADERS = ["--header", "X-Team: abc", "--header", "X-Gate: ${GATE}"]


@pytest.fixture
def gateway(start_witness):
    return start_witness(Gateway())


def test_azure_behind_a_gateway_with_a_reasoning_model(cli, gateway):
    gateway.refuses = reasoning_model
    gateway.answer = lambda model, prompt: f"You sent {ENV['GATE']}"
    (cli.folder / "cases.csv").write_text("What is 1 + 1?,2\nWhat is 2 + 2?,4\n")
    url = f"{gateway.url}/deployments/d/chat/completions?api-version=2024-10-21&key=${{GATE}}"
    words = ["sweep", "cases.csv", "--url", url, "--model", "m", "--header", "input,expected"]
    words += ["--api-key-env", "AZURE_OPENAI_API_KEY", "--account", "team"]
    assert "GATE" in cli(*words, *HEADERS, env=ENV | {"GATE": ""}, status=2).err
    done = cli(*words, *HEADERS, env=ENV, status=None)
    assert done.err.count("sent as max_completion_tokens") == 1
    last = gateway.requests[-1]
    assert last.target.endswith("/d/chat/completions?api-version=2024-10-21&key=pass%2Fword%2B41+of+the+gate")
    assert [last.headers[name] for name in ("x-team", "x-gate", "api-key")] == ["abc", *ENV.values()]
    assert list(cli.records().query("state == 'terminal'").output) == ["You sent [key]"] * 2
    assert "word+41" not in cli.records().to_csv() + done.out + done.err

    cli(*words, "--header", "X-Team: other", env=ENV, status=done.status)
    assert len(gateway.requests) == 4


def test_plan_says_when_it_made_no_preflight_and_a_bad_key_costs_one_call(cli, gateway):
    words = [cli.cases(2), "--url", gateway.url, "--model", "a", "--model", "b", "--requests-per-day", 19]
    assert (
        "No preflight call was made to a, b"
        in cli("plan", *words, "--model-limit", "a:tokens_total=90000").out
    )
    gateway.refuses = lambda request: failure(401, "Invalid API key")
    assert "Invalid API key" in cli("sweep", *words, status=2).err
    assert len(gateway.requests) == 1


@pytest.mark.parametrize("command", ["probe", "triage", "patch"])
def test_other_commands_send_headers_and_adapt(cli, gateway, command):
    (cli.folder / "build.log").write_text("collecting\nERROR: no module named yaml\n")
    for words in (
        ["init", "-q"],
        ["add", "build.log"],
        ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-m."],
    ):
        cli.finish(cli.spawn(["git", *words]), 0)
    own = {
        "probe": ["--pairs", 2],
        "triage": ["build.log"],
        "patch": ["Mend it", "--test", "true", "--file", "build.log", "--allow-unsandboxed"],
    }
    gateway.refuses = reasoning_model if command == "probe" else output_limit
    cli(command, *own[command], "--url", gateway.url, "--model", "m", *HEADERS, env=ENV, status=None)
    assert [gateway.refuses(request) is None for request in gateway.requests[:2]] == [False, True]
    assert {request.headers["x-gate"] for request in gateway.requests} == {ENV["GATE"]}


def test_replies_that_came_while_the_process_was_frozen_are_read(cli, gateway):
    gateway.holds = lambda number: True
    process = cli.start(
        "sweep", cli.cases(4), "--url", gateway.url, "--model", "a", "--timeout", "3s", "--concurrency", 4
    )
    until(lambda: gateway.cases == 4)
    process.send_signal(signal.SIGSTOP)
    gateway.holds = None
    time.sleep(3.5)
    process.send_signal(signal.SIGCONT)
    cli.finish(process, 0)
    assert gateway.cases == 4
    assert "deferred" not in set(cli.records().state)
