"""Each diagnosis, from faults injected into real HTTP servers."""

import asyncio
import contextlib
import itertools
import json
import socket
from collections import Counter

import pytest
from starlette.datastructures import Headers

from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.errors import Deferral, Reason
from twoclocks.ledger.store import open_store
from twoclocks.probe.conclude import conclude
from twoclocks.probe.host import host_baseline
from twoclocks.probe.pairs import ReplayPath, take_pairs
from twoclocks.probe.records import open_probes, samples
from twoclocks.probe.show import describe_probe
from twoclocks.providers.config import Endpoint
from twoclocks.replay import Replay, serving
from witness import completion, too_many

SLOW_S = 0.6


class DelaysOnly(Clock):
    """Moves by the servers' delays alone, so that a busy machine adds nothing to what a probe measures."""

    now, in_use = 0.0, False

    def monotonic(self):
        return self.now


class Server(Replay):
    """A replay server behind a path that delays, fails and records requests."""

    def __init__(self, heard, path_clock):
        super().__init__()
        self.heard, self.delays, self.statuses = heard, itertools.repeat(0), iter(())
        self.path_clock = path_clock

    def app(self):
        inner = super().app()

        async def path(scope, receive, send):
            self.heard.append(("replay" if "fixed" in scope["path"] else "live", dict(scope["headers"])))
            delay_s = next(self.delays)
            await asyncio.sleep(0 if self.path_clock.in_use else delay_s)
            self.path_clock.now += delay_s + float(Headers(scope=scope).get("x-replay-delay-ms", 0)) / 1000
            if status := next(self.statuses, None):
                await send({"type": "http.response.start", "status": status, "headers": []})
                await send({"type": "http.response.body", "body": b"injected"})
            else:
                await inner(scope, receive, send)

        return path


class Bench:
    def __init__(self, stack):
        self.heard, self.clock = [], DelaysOnly()
        self.live, self.replay = Server(self.heard, self.clock), Server(self.heard, self.clock)
        self.url, self.replay_url = (stack.enter_context(serving(s)) for s in (self.live, self.replay))
        self.baseline = host_baseline()

    def delay(self, live, replay):
        self.live.delays, self.replay.delays = itertools.cycle(live), itertools.cycle(replay)

    async def take(self, pairs, nightly=False, lease=None, box="box", **endpoint):
        endpoint = Endpoint.model_validate({"url": self.url} | endpoint)
        path, store = ReplayPath("replay_url", self.replay_url), open_store()
        async with calling(store, lease or Lease(Clock())) as caller:
            taken = await take_pairs(caller, endpoint, "m", path, pairs, nightly)
        log = await open_probes(store)
        probe = await conclude(log, box, self.baseline, taken)
        return probe | {"samples": samples(log, probe)}

    def __call__(self, pairs=2, **options):
        return asyncio.run(self.take(pairs, **options))

    def exactly(self, pairs=2, **options):
        self.clock.in_use = True
        return self(pairs, lease=Lease(self.clock), **options)

    def calls(self):
        return Counter(side for side, _ in self.heard)


@pytest.fixture
def bench():
    with contextlib.ExitStack() as stack:
        yield Bench(stack)


@pytest.fixture
def dead_url():
    """Bound, so that nothing else takes the port, and never listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


def verdict(probe):
    return probe["diagnosis"], probe["outcome"]


def test_pairs_alternate_match_and_keep_the_key_from_the_replay(bench, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-of-the-model")
    probe = bench(4, api_key_env="MY_KEY")
    assert [side for side, _ in bench.heard] == ["live", "replay", "replay", "live"] * 2
    for side, headers in bench.heard:
        assert (b"sk-of-the-model" in b" ".join(headers.values())) == (side == "live")
    assert len({(s["status"], s["bytes"], s["content_type"], s["error"]) for s in probe["samples"]}) == 1
    assert all(s["first_byte_ms"] <= s["total_ms"] for s in probe["samples"])
    text = describe_probe(probe)
    assert text.index("errors   ") < text.index("p50") and "no p99" in text and "same hour" in text
    assert bench.replay_url in text


def test_the_inference_estimate_is_what_was_injected(bench):
    """The path's delay is on both sides, and the replay's fixed delay on one: neither may count."""
    bench.delay(live=[0.05 + 0.3], replay=[0.05])
    estimate = bench.exactly()["noise"]["estimate"]
    assert estimate == {"total_ms": 350, "transport_and_queue_ms": 50, "inference_ms": 300}


def test_on_the_real_clock_the_inference_estimate_is_within_a_tenth(bench):
    """A busy machine can spoil one probe. A bias would spoil them all."""
    bench.delay(live=[0.05 + 0.3], replay=[0.05])
    estimates = (bench(5)["noise"]["estimate"] for _ in range(10))
    assert any(estimate["inference_ms"] == pytest.approx(300, rel=0.1) for estimate in estimates)


@pytest.mark.parametrize(
    ("live", "replay", "diagnosis"),
    [(SLOW_S, SLOW_S, "transport"), (SLOW_S, 0, "inference"), (0, SLOW_S, "slow_replay")],
)
def test_a_delay_is_traced_to_its_layer(bench, live, replay, diagnosis):
    bench.delay([live], [replay])
    assert verdict(bench.exactly()) == (diagnosis, "completed")


def test_high_and_wide_are_relative_to_the_boxs_earlier_probes(bench):
    bench.delay([SLOW_S], [SLOW_S])
    assert bench.exactly(1)["diagnosis"] == "transport"
    assert bench.exactly(1)["diagnosis"] == "healthy"
    assert bench.exactly(1, box="another")["diagnosis"] == "transport"
    bench.delay([0, SLOW_S], [0, SLOW_S])
    assert verdict(bench.exactly(2)) == ("too_few_samples", "completed")


def test_one_replay_error_says_nothing_of_the_model(bench):
    bench.replay.statuses, bench.live.statuses = iter([502]), iter([500, None, 500])
    probe = bench(3)
    assert verdict(probe) == ("replay_errors", "failed")
    assert "says nothing of the model" in probe["message"] and probe["noise"]["estimate"] is None


def test_a_dead_replay_port_soon_stops_the_spending(bench, dead_url):
    bench.replay_url = dead_url
    probe = bench(20)
    assert verdict(probe) == ("replay_errors", "failed")
    assert probe["noise"]["replay"]["error_classes"] == {"connection": 3} and bench.calls() == {"live": 3}


def test_a_server_that_skips_the_delay_is_no_replay(bench, witness):
    async def at_once(path, body):
        return completion("m", "ready", {}, stream=False)

    witness._route, bench.replay_url = at_once, witness.url
    assert "is not `twoclocks replay`" in bench.exactly(10)["message"]


def test_live_errors_with_a_clean_replay_point_at_the_endpoint(bench, dead_url):
    bench.live.statuses = iter([None, 500])
    probe = bench(3)
    assert verdict(probe) == ("live_errors", "failed")
    assert probe["message"].startswith("1 of 3 live calls failed (1 server_error)")
    dead = bench(2, url=dead_url)
    assert verdict(dead) == ("live_errors", "failed") and "Cannot connect" in describe_probe(dead)


def test_a_hung_endpoint_is_a_timeout(bench):
    bench.live.hang_rate = 1.0
    assert bench(1, timeout="1s")["noise"]["live"]["error_classes"] == {"timeout": 1}


@pytest.mark.parametrize("status", [429, 200])
def test_a_throttle_is_never_a_fast_success(bench, witness, status):
    throttle = status, {}, json.dumps({"error": {"code": 429, "message": "slow down"}}).encode()
    replies = iter([throttle, None, throttle])
    witness.latency_s, witness.override = 0.2, lambda *_: next(replies)
    some = bench(2, url=witness.url)
    assert verdict(some) == ("live_errors", "completed")
    assert some["noise"]["live"]["error_classes"] == {"throttled": 1}
    assert some["noise"]["live"]["p50_ms"] >= 200
    every = bench(1, url=witness.url)
    assert verdict(every) == ("live_errors", "failed") and every["noise"]["live"]["p50_ms"] is None


def test_a_spent_quota_draws_one_call(bench, witness):
    witness.override = lambda *_: too_many("limit on requests per day reached", 3600)
    assert bench(20, url=witness.url)["noise"]["live"]["error_classes"] == {"quota": 1}


def test_a_days_probes_share_a_tenth_of_the_request_cap(bench):
    async def together():
        return await asyncio.gather(*(bench.take(20, limits={"requests_per_day": 59}) for _ in range(3)))

    asyncio.run(together())
    assert 3 <= bench.calls()["live"] <= 5
    bench(20)
    late = bench(20)
    assert bench.calls()["live"] == 5
    assert verdict(late) == ("not_measured", "deferred") and "10% of 59 requests" in late["message"]


def test_a_tenth_of_a_models_token_cap(bench, witness):
    probe = bench(20, url=witness.url, model_limits={"m": {"tokens_per_day": 1800}})
    assert 0 < witness.tokens <= 180 and probe["outcome"] == "completed"
    assert "10% of 1,800 tokens" in describe_probe(probe)


def test_a_cap_and_timings_in_headers_are_read(bench, witness):
    headers = {"x-ratelimit-limit-requests-day": "30", "openai-processing-ms": "7"}
    witness.override = lambda *_: (200, headers, completion("m", "ready", {}, stream=False)[2])
    live = bench(20, url=witness.url)["noise"]["live"]
    assert (live["calls"], live["provider_p50_ms"]) == (3, {"processing": 7})


def test_the_nightly_run_takes_five_pairs_unless_a_cap_is_known(bench):
    assert bench(None, nightly=True)["noise"]["pairs"] == 5
    assert bench(None, nightly=True, limits={"requests_per_day": 120})["noise"]["pairs"] == 7


def test_a_stopped_lease_defers_and_blames_no_layer(bench):
    lease = Lease(Clock())
    lease.stop(Deferral(Reason.INTERRUPTED, "Stopped."))
    assert verdict(bench(lease=lease)) == ("not_measured", "deferred") and not bench.heard
    bench.live.hang_rate = 1.0
    cut = bench(lease=Lease(Clock(), Clock.monotonic() + 1, 0.0))
    assert verdict(cut) == ("not_measured", "deferred")


def test_the_feasibility_check_knows_the_probes_latency(bench):
    async def expected_s():
        async with calling(open_store(), Lease(Clock())) as caller:
            return (await caller.account(Endpoint(url=bench.url))).model("m").latency.typical_s

    assert asyncio.run(expected_s()) == 0
    bench.delay([0.2], [0])
    bench(1)
    assert asyncio.run(expected_s()) >= 0.2
