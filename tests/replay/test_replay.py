import asyncio
import contextlib
import json
import signal
import subprocess
import sys

import httpx
import pytest

from twoclocks.clock import Clock
from twoclocks.errors import BadInput
from twoclocks.providers.client import Client
from twoclocks.providers.config import Endpoint
from twoclocks.providers.dialects import chat_request
from twoclocks.providers.exchange import PREFLIGHT_PROMPT, ReplyKind, Usage
from twoclocks.replay import FIXED_PATH, Recorded, Replay, fixed_headers, read_recording, serving
from twoclocks.replay.bodies import MAX_REQUEST_BYTES

ODD = "a\ud83e\x00\u2028b"
RECORDING = [
    Recorded(model="m", prompt="q", reply="one", prompt_tokens=7, completion_tokens=2),
    Recorded(model="m", prompt="q", reply=None, finish_reason="length"),
    Recorded(model="m", prompt=ODD, reply=ODD, latency_s=0.05),
]


def ask(url, *prompts, model="m", timeout_s=20, **params):
    async def run():
        endpoint = Endpoint(url=url)
        turns = ([{"role": "system", "content": "s"}, {"role": "user", "content": text}] for text in prompts)
        async with contextlib.aclosing(Client()) as client:
            return [
                await client.send(endpoint, chat_request(endpoint, model, each, params), timeout_s)
                for each in turns
            ]

    return asyncio.run(run())


@pytest.mark.parametrize("stream", [False, True])
def test_recorded_replies_are_served_in_turn(stream):
    with serving(Replay(RECORDING)) as url:
        first, second, third, odd, ready = ask(url, "q", "q", "q", ODD, PREFLIGHT_PROMPT, stream=stream)
        stats = httpx.get(url.removesuffix("/v1") + "/stats", trust_env=False).json()
    assert (first.text, first.usage, first.served_model) == ("one", Usage(7, 2, 9), "m")
    assert (second.kind, third.text, odd.text, ready.text) == (ReplyKind.TRUNCATED, "one", ODD, "ready")
    assert odd.latency_s >= 0.045
    assert stats == {"served": 4, "distinct": 2, "repeats": 2, "preflights": 1, "refused": 0, "hung": 0}


def test_what_is_not_recorded_is_a_configuration_fault():
    with serving(Replay(RECORDING)) as url:
        (prompt,) = ask(url, "what's a context window?")
        (model,) = ask(url, PREFLIGHT_PROMPT, model="other")
    assert prompt.kind is model.kind is ReplyKind.MISCONFIGURED
    assert "No reply is recorded" in prompt.message
    assert "only these models: m" in model.message


def test_the_rate_limit_slides_and_the_quota_ends():
    clock = Clock()
    clock.monotonic = lambda: now
    now, replay = 0.0, Replay(rate_limit=2, quota_calls=3, clock=clock)
    with serving(replay) as url:
        *_, throttled = ask(url, "a", "b", "c")
        now = 60.0
        answered, spent = ask(url, "c", "d")
    assert (throttled.kind, throttled.wait_s, throttled.allowances[0].limit) == (ReplyKind.THROTTLED, 60, 2)
    assert (answered.text, spent.kind) == ("ready", ReplyKind.QUOTA)
    assert (replay.stats()["served"], replay.stats()["refused"]) == (3, 2)


def test_faults_follow_the_seed_and_not_the_order_of_calls():
    def kinds(seed, prompts):
        with serving(Replay(error_rate=0.3, throttle_rate=0.3, seed=seed)) as url:
            return [reply.kind for reply in ask(url, *prompts)]

    prompts = [str(number) for number in range(30)]
    first = kinds(1, prompts)
    assert set(first) == {ReplyKind.ANSWER, ReplyKind.SERVER_ERROR, ReplyKind.THROTTLED}
    assert first == kinds(1, prompts[::-1])[::-1] != kinds(2, prompts)


def test_a_hang_lasts_until_the_caller_gives_up():
    replay = Replay(hang_rate=1)
    with serving(replay) as url:
        assert ask(url, "a", timeout_s=2)[0].kind is ReplyKind.TIMEOUT
    assert replay.stats()["hung"] == 1


@pytest.mark.parametrize("content_type", ["application/json; charset=utf-8", "text/event-stream"])
def test_the_fixed_route_matches_a_live_reply(content_type):
    async def post(url):
        async with contextlib.aclosing(Client()) as client:
            return await client.post(url + FIXED_PATH, {}, 20, fixed_headers(0.05, 900, content_type))

    with serving(Replay(error_rate=1)) as url:
        reply = asyncio.run(post(url))
    assert (reply.kind, reply.size_bytes, reply.content_type) == (
        ReplyKind.ANSWER,
        900,
        content_type.split(";")[0],
    )
    assert reply.first_byte_s >= 0.045


def test_bad_requests_are_refused():
    with serving(Replay()) as url, httpx.Client(base_url=url, trust_env=False) as http:
        for name, value in (
            ("delay-ms", "5001"),
            ("delay-ms", "nan"),
            ("bytes", "9999999"),
            ("content-type", "text/html"),
        ):
            assert http.post(FIXED_PATH, headers={f"x-replay-{name}": value}).status_code == 400
        for body in (b"", b"\xff", b"[" * 100_000, b'{"model": "m", "messages": [1]}'):
            assert http.post("/chat/completions", content=body).status_code == 400
        for path in ("/chat/completions", FIXED_PATH):
            assert http.post(path, content=b" " * (MAX_REQUEST_BYTES + 1)).status_code == 413
        with pytest.raises(BadInput, match="Cannot listen"), serving(Replay(), port=httpx.URL(url).port):
            pass


@pytest.mark.parametrize(
    "settings", [{"error_rate": 20}, {"hang_rate": float("nan")}, {"rate_limit": 0}, {"latency_scale": -1}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(BadInput):
        Replay(**settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no replies"),
        ("\n{", "line 2: not a JSON object"),
        ('{"model":"m","prompt":"q"}', "line 1.*reply"),
    ],
)
def test_a_bad_recording_names_its_line(tmp_path, text, message):
    (tmp_path / "r.jsonl").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_recording(tmp_path / "r.jsonl")


@pytest.mark.servers
def test_the_command_prints_its_url_and_stops_on_a_signal(tmp_path):
    line = json.dumps({"model": "m", "prompt": "q\u2028", "reply": 8, "id": 1}, ensure_ascii=False)
    (tmp_path / "r.jsonl").write_text(line + "\r\n\r\n", encoding="utf-8-sig")
    command = [sys.executable, "-m", "twoclocks", "replay", tmp_path / "r.jsonl", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert ask(process.stdout.readline().strip(), "q\u2028")[0].text == "8"
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate() == ("", "")
    assert process.returncode == 0
