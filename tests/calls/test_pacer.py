"""The pacer against simulated limiters. A seed fixes the latency, the jitter and the window's phase."""

import pytest

from limiters import Limit, simulate, units_for
from twoclocks.calls.pacer import Pacer
from twoclocks.providers.exchange import Allowance, Reply, ReplyKind

SHAPES = ["fixed", "sliding", "bucket"]
ANSWER = Reply(ReplyKind.ANSWER)


def runs(*settings, seeds=5, **options):
    for seed in range(seeds):
        limit = Limit(*settings)
        yield simulate(limit, units_for(limit), seed, **options)


def calls_until_paused(pacer, reply):
    now, calls = 0.0, 0
    while (delay := pacer.delay(now, 10)) < 1:
        now += delay + 0.02
        pacer.replied(pacer.sent(now, 10), now, reply)
        calls += 1
    return calls, delay


def on_target(run, units):
    return run.span_s <= 1.2 * run.ideal_s and run.refusals <= 0.13 * units and not run.given_up


@pytest.mark.parametrize("latency_s", [0.001, 0.2])
def test_twenty_a_second_is_found_with_nothing_declared(latency_s):
    for run in runs("fixed", 20, 1, seeds=20, latency_s=latency_s):
        assert run.span_s <= 17 and run.refusals <= 40 and not run.given_up
        assert 17 <= run.pacers[0].per_s <= 22


@pytest.mark.parametrize("limit", [2, 5, 50])
@pytest.mark.parametrize("shape", ["fixed", "sliding"])
def test_limits_by_the_second_are_found(shape, limit):
    for run in runs(shape, limit, 1):
        assert run.span_s <= 1.2 * run.ideal_s and not run.given_up
        assert run.refusals <= (0.145 if shape == "sliding" else 0.13) * max(300, 15 * limit)


@pytest.mark.parametrize("wait", ["exact", "rounded", "none"])
@pytest.mark.parametrize("limit", [5, 30, 600])
@pytest.mark.parametrize("shape", SHAPES)
def test_limits_by_the_minute_are_found(shape, limit, wait):
    for run in runs(shape, limit, 60, wait, seeds=3):
        assert on_target(run, max(300, 2 * limit))


@pytest.mark.parametrize("limit, burst", [(30, 2), (600, 2), (3000, 5)])
def test_a_small_burst_is_not_taken_for_the_rate(limit, burst):
    for run in runs("bucket", limit, 60, "rounded", burst, seeds=3):
        assert on_target(run, max(300, 2 * limit))
        assert run.pacers[0].per_s == pytest.approx(limit / 60, rel=0.25)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_token_limit_is_kept_with_mixed_prompt_sizes(shape):
    for run in runs(shape, 60_000, 60, "rounded", 0, "tokens"):
        assert run.span_s <= 1.3 * run.ideal_s and run.refusals <= 50 and not run.given_up


@pytest.mark.parametrize("headers, most", [("always", 0), ("no window", 3), ("on refusal", 18)])
@pytest.mark.parametrize("limit, of", [(30, "requests"), (8000, "tokens")])
@pytest.mark.parametrize("shape", SHAPES)
def test_headers_spare_refusals(shape, limit, of, headers, most):
    for run in runs(shape, limit, 60, "rounded", 0, of, headers, seeds=3):
        assert run.span_s <= 1.2 * run.ideal_s and run.refusals <= most


def test_a_stated_rate_is_remembered_and_a_daily_quota_is_not():
    pacer = Pacer()
    stated = (Allowance("requests", 1000, 0, 90, 86_400), Allowance("tokens", 6000, 5900, 1, 60))
    pacer.replied(pacer.sent(0, 100), 0.1, Reply(ReplyKind.ANSWER, allowances=stated))
    assert pacer.delay(0.1, 100) == 0
    assert Pacer(pacer.memory()).per_s == 1
    assert Pacer(pacer.memory(), declared_per_s=0.5).per_s == 0.5


def test_a_withdrawn_call_gives_back_its_allowance():
    pacer = Pacer()
    pacer.replied(
        pacer.sent(0, 1), 0, Reply(ReplyKind.ANSWER, allowances=(Allowance("requests", 2, 1, 60, 60),))
    )
    ticket = pacer.sent(1, 1)
    assert pacer.delay(1, 1) > 50
    pacer.withdrawn(ticket)
    assert pacer.delay(1, 1) == 0


@pytest.mark.parametrize("noise, within_s", [({"hard": 0.25}, 4), ({"busy": 0.1}, 5), ({"busy": 0.3}, 8)])
def test_refusals_of_single_cases_are_not_a_limit(noise, within_s):
    for seed in range(15):
        run = simulate(None, 300, seed, latency_s=0.001, **noise)
        assert run.span_s <= within_s and run.pacers[0].memory() == {}


def test_a_limit_is_found_among_refusals_of_single_cases():
    for run in runs("fixed", 20, 1, seeds=10, hard=0.25, latency_s=0.02):
        assert run.span_s <= 1.2 * run.ideal_s and not run.given_up
        assert 17 <= run.pacers[0].per_s <= 24


def test_an_endpoint_that_refuses_nearly_half_at_any_pace_is_not_slowed_without_end():
    for seed in range(10):
        assert simulate(None, 600, seed, busy=0.45).pacers[0].per_s >= 0.1


def test_a_throttle_pauses_the_endpoint_for_the_stated_wait():
    calls, delay = calls_until_paused(Pacer(), Reply(ReplyKind.THROTTLED, wait_s=45))
    assert 1 < calls <= 10 and delay == pytest.approx(45)


@pytest.mark.parametrize("wait_s", [1, None])
def test_an_endpoint_that_refuses_everything_draws_few_calls(wait_s):
    pacer, now, calls = Pacer(), 0.0, 0
    while (now := now + 0.02) < 120:
        if not pacer.delay(now, 10):
            pacer.replied(pacer.sent(now, 10), now, Reply(ReplyKind.THROTTLED, wait_s=wait_s))
            calls += 1
    assert calls <= 20 and pacer.memory() == {}


def test_an_endpoint_that_never_refuses_is_not_slowed():
    pacer = Pacer()
    for call in range(10_000):
        assert pacer.delay(call / 10_000, 10) == 0
        pacer.replied(pacer.sent(call / 10_000, 10), call / 10_000, ANSWER)
    assert pacer.memory() == {} and pacer.per_s is None


@pytest.mark.parametrize("settings", [("fixed", 20, 1), ("sliding", 30, 60), ("bucket", 30, 60)])
def test_a_remembered_rate_spares_the_next_run_its_refusals(settings):
    memory = next(runs(*settings)).pacers[0].memory()
    for run in runs(*settings, remembered=memory, latency_s=0.2):
        assert run.refusals <= 12 and run.span_s <= 1.25 * run.ideal_s


def test_a_probe_does_not_lower_a_correct_remembered_rate():
    for run in runs("fixed", 20, 1, seeds=20, remembered={"requests_per_s": 20}, latency_s=0.7):
        assert on_target(run, 300) and run.pacers[0].per_s >= 20


def test_a_remembered_rate_that_is_far_too_low_is_outgrown():
    run = simulate(None, 300, 0, remembered={"requests_per_s": 2, "window_s": 1, "burst": 2})
    assert run.span_s < 10 and run.pacers[0].memory() == {}


@pytest.mark.parametrize("pacers", [2, 3])
def test_pacers_that_share_a_limit_converge(pacers):
    for seed in range(4):
        run = simulate(Limit("fixed", 20, 1), 1800, seed, pacers=pacers)
        assert run.span_s <= 1.5 * run.ideal_s and run.refusals <= 0.1 * 1800 and not run.given_up
