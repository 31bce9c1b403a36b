"""Whatever arrives, the classifier gives a sound `Reply`. TWOCLOCKS_FUZZ sets the number of rounds."""

import json
import math
import os
import random
from pathlib import Path

from twoclocks.providers.classify import classify
from twoclocks.providers.exchange import ReplyKind
from twoclocks.providers.thinking import split_thinking
from twoclocks.providers.waits import MAX_WAIT_S, seconds_until

ROUNDS = int(os.environ.get("TWOCLOCKS_FUZZ", 3000))
NOW = 1_800_000_000.0
SAMPLES = json.loads(Path(__file__).with_name("provider_replies.json").read_bytes())
HEADERS = sorted(
    {name for each in SAMPLES for name in each["headers"]} | {"date", "server-timing", "location"}
)
ODD = [None, True, 0, -1, 1.5, 10**400, math.inf, math.nan, "", "\ud83e", "429", "{", [], [[]], [None], {}]
ODD += [{"text": 1}, [{"thinking": [1]}], {"error": 1}, [{"index": 0, "score": 10**400}], "<html>"]
PIECES = [
    *"0159.:-+, TZe٣²\x00",
    "ms",
    "s",
    "m",
    "h",
    " days",
    " and ",
    "inf",
    "9" * 30,
    "GMT",
    "Fri, ",
    "dur=",
]
PIECES += ["15 Jan ", "2027", "0001-01-01", "9999-12-31", "23:59:59", "+9999", "try again in ", "Limit "]


def scribble(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 8)))


def bent(rng, value):
    if rng.random() < 0.08:
        return rng.choice([*ODD, scribble(rng)])
    if isinstance(value, dict):
        return {name: bent(rng, inner) for name, inner in value.items() if rng.random() > 0.03}
    return [bent(rng, inner) for inner in value] if isinstance(value, list) else value


def mutant(rng, body):
    lines = []
    for line in body.split("\n"):
        prefix = "data: " if line.startswith("data: ") else ""
        try:
            lines.append(prefix + json.dumps(bent(rng, json.loads(line.removeprefix(prefix)))))
        except ValueError:
            lines.append(line)
    data = "\n".join(lines).encode()
    cut = rng.randint(0, len(data))
    return rng.choice([data, data, data, data[:cut], data[:cut] + rng.randbytes(3) + data[cut:]])


def test_mutated_replies():
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        each = rng.choice(SAMPLES)
        headers = each["headers"] | {name: scribble(rng) for name in rng.sample(HEADERS, 3)}
        status = rng.choice([each["status"], each["status"], 200, 429, rng.randint(100, 999)])
        reply = classify(status, headers, mutant(rng, each["body"]), NOW)
        figures = [reply.wait_s, *reply.provider_timings_s.values()]
        figures += [figure for one in reply.allowances for figure in (one.limit, one.remaining, one.reset_s)]
        assert all(figure is None or 0 <= figure < math.inf for figure in figures), seed
        assert reply.kind is ReplyKind.ANSWER or reply.message, seed
        assert status // 100 == 2 or reply.kind not in (ReplyKind.ANSWER, ReplyKind.TRUNCATED), seed
        assert (reply.kind is ReplyKind.QUOTA) == (reply.quota_period is not None), seed
        assert not reply.usage or reply.usage.total >= reply.usage.prompt + reply.usage.completion >= 0, seed


def test_scribbled_waits():
    for seed in range(ROUNDS * 5):
        wait_s = seconds_until(scribble(random.Random(seed)), NOW)
        assert wait_s is None or 0 <= wait_s <= MAX_WAIT_S, seed


def test_a_reply_cut_anywhere_is_never_a_different_answer():
    for each in SAMPLES:
        if each["expect"] == "answer":
            body = each["body"].encode()
            whole = classify(200, {}, body, NOW).text
            for cut in range(0, len(body), 3):
                reply = classify(200, {}, body[:cut], NOW)
                assert (reply.kind, reply.text) in (
                    (ReplyKind.SERVER_ERROR, ""),
                    (ReplyKind.ANSWER, whole),
                ), cut


def test_splitting_thinking_loses_and_repeats_nothing():
    pieces = ["<think>", "</think>", "[THINK]", "[/THINK]", "```", '"', "\n", "x", "x"]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        content = "".join(rng.choices(pieces, k=rng.randint(0, 12)))
        assert "".join(split_thinking(content)).count("x") == content.count("x"), seed
