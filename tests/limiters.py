"""Rate limiters and a dispatcher on a simulated clock. Run it to print the table in docs/pacing.md."""

import heapq
import itertools
import math
import random
from collections import Counter, deque
from dataclasses import dataclass, field
from statistics import median

from twoclocks.calls.pacer import Pacer
from twoclocks.providers.exchange import Allowance, Reply, ReplyKind, Usage

LATENCIES_S = (0.001, 0.02, 0.2, 0.7, 2.0)
IN_FLIGHT, ATTEMPTS = 32, 5
MIXED_TOKENS = (200, 200, 400, 800, 2400)


@dataclass
class Limit:
    """`shape` is fixed, sliding or bucket. `wait` is exact, rounded or none."""

    shape: str
    limit: float
    window_s: float
    wait: str = "rounded"
    burst: float = 0
    of: str = "requests"
    headers: str = ""

    def __post_init__(self):
        self.rate, self.size = self.limit / self.window_s, self.burst or self.limit
        self.used, self.at, self.expiries = 0, 0, deque()

    def take(self, now, cost):
        """Returns the wait, 0 if the call is admitted, and the time to the reset."""
        if self.shape == "bucket":
            self.used, self.at = max(0, self.used - (now - self.at) * self.rate), now
            over = max(0, self.used + cost - self.size)
            self.used += 0 if over else cost
            return over / self.rate, self.used / self.rate
        while self.expiries and self.expiries[0][0] <= now:
            self.used -= self.expiries.popleft()[1]
        over = self.used + cost - self.size
        if over <= 0:
            self.used += cost
            self.expiries.append(
                (now + self.window_s - (now % self.window_s) * (self.shape == "fixed"), cost)
            )
            return 0, self.expiries[0][0] - now
        freed = itertools.accumulate(cost for _, cost in self.expiries)
        opens = next(at for (at, _), total in zip(self.expiries, freed, strict=True) if total >= over)
        return opens - now, self.expiries[0][0] - now

    def reply(self, now, tokens):
        wait, reset = self.take(now, tokens if self.of == "tokens" else 1)
        window = None if self.headers == "no window" else self.window_s
        stated = Allowance(self.of, self.limit, math.floor(self.size - self.used), reset, window)
        allowances = (stated,) if self.headers and (wait or self.headers != "on refusal") else ()
        if not wait:
            return Reply(ReplyKind.ANSWER, usage=Usage(tokens, 0, tokens), allowances=allowances)
        wait_s = {"exact": wait, "rounded": math.ceil(wait), "none": None}[self.wait]
        return Reply(ReplyKind.THROTTLED, wait_s=wait_s, allowances=allowances)


@dataclass
class Outcome:
    ideal_s: float = 0
    span_s: float = 0
    refusals: int = 0
    given_up: int = 0
    pacers: list = field(default_factory=list)


def simulate(limit, units, seed, *, busy=0.0, hard=0.0, remembered=None, pacers=1, latency_s=None):
    """`busy` is the share of calls refused at random, `hard` the share of units refused on their first try."""
    rng = random.Random(seed)
    latency_s = latency_s or LATENCIES_S[seed % len(LATENCIES_S)]
    sizes = [rng.choice(MIXED_TOKENS) for _ in range(units)]
    events, order, served, tries = [], itertools.count(), [], Counter()
    out = Outcome(pacers=[Pacer(remembered) for _ in range(pacers)])
    now = rng.uniform(0, 60)

    def start(process, after=0.0):
        heapq.heappush(events, (now + after, next(order), process))

    def dispatcher(pacer, fresh):
        due, queue, slots, head = deque(), deque(), 1, False

        def fill():
            nonlocal slots, head
            while slots and (due or fresh):
                slots -= 1
                queue.append((due or fresh).popleft())
            if queue and not head:
                head = True
                start(drain())

        def drain():
            nonlocal head
            while queue:
                while (delay := pacer.delay(now, sizes[queue[0]])) > 0:
                    # Nothing shortens a long delay, so its quarter-second polls are skipped.
                    yield (
                        delay - 1 if delay > 3 and slots + len(queue) >= IN_FLIGHT else min(delay, 0.25)
                    ) + 0.0005
                unit = queue.popleft()
                start(call(unit, pacer.sent(now, sizes[unit])))
            head = False

        def call(unit, ticket):
            nonlocal slots
            yield rng.uniform(0.002, 0.03)
            tries[unit] += 1
            if rng.random() < busy or (tries[unit] == 1 and rng.random() < hard):
                reply = Reply(ReplyKind.THROTTLED, wait_s=1)
            else:
                reply = limit.reply(now, sizes[unit]) if limit else Reply(ReplyKind.ANSWER)
            refused = reply.kind is ReplyKind.THROTTLED
            if not refused:
                served.append(now)
            yield (min(latency_s, 0.05) if refused else latency_s) * rng.uniform(0.8, 1.2)
            pacer.replied(ticket, now, reply)
            slots += IN_FLIGHT if unit == preflight and tries[unit] == 1 else 1
            fill()
            out.refusals += refused
            if refused and tries[unit] == ATTEMPTS:
                out.given_up += 1
            elif refused:
                yield reply.wait_s or 2 ** (tries[unit] - 1)
                due.append(unit)
                fill()

        preflight = fresh[0]
        fill()

    for index, pacer in enumerate(out.pacers):
        dispatcher(pacer, deque(range(index, units, pacers)))
    while events:
        now, _, process = heapq.heappop(events)
        if (after := next(process, None)) is not None:
            start(process, after)
    out.span_s = served[-1] - served[0] if served else 0
    out.ideal_s = units * (latency_s + 0.016) / IN_FLIGHT / pacers + latency_s
    if limit:
        out.ideal_s = max(out.ideal_s, (sum(sizes) if limit.of == "tokens" else units) / limit.rate)
    return out


def scenarios():
    """Rows of the table: a name, the limits it covers, and the options of `simulate`."""
    rates, waits = (5, 20, 30, 600, 3000), ("exact", "rounded", "none")
    shapes = ("fixed", "sliding", "bucket")
    yield "Fixed window, 20 a second", [("fixed", 20, 1)], {}
    yield "Fixed window, 2, 5, 50, 100 a second", [("fixed", r, 1) for r in (2, 5, 50, 100)], {}
    yield "Sliding window, 2, 5, 20, 50, 100 a second", [("sliding", r, 1) for r in (2, 5, 20, 50, 100)], {}
    for shape in shapes:
        yield f"{shape.title()}, a minute", [(shape, r, 60, w) for r in rates for w in waits], {}
    for some in (rates[:3], rates[3:]):
        small = [("bucket", r, 60, w, max(2, r // 600)) for r in some for w in waits]
        yield f"Bucket with a burst of 2 to 5, {some[0]} to {some[-1]:,} a minute", small, {}
    for limit in (60_000, 8000):
        yield (
            f"{limit:,} tokens a minute",
            [(s, limit, 60, w, 0, "tokens") for s in shapes for w in waits],
            {},
        )
    stated = ((30, 60, "requests"), (20, 1, "requests"), (8000, 60, "tokens"))
    for headers in ("always", "no window", "on refusal"):
        limits = [(s, n, window, "rounded", 0, of, headers) for s in shapes for n, window, of in stated]
        yield f"Headers: {headers}", limits, {}
    yield "20 a second, remembered", [("fixed", 20, 1)], {"remembered": {"requests_per_s": 20}}
    yield "20 a second, 2 remembered", [("fixed", 20, 1)], {"remembered": {"requests_per_s": 2}}
    yield "20 a second, 25% refused once", [("fixed", 20, 1)], {"hard": 0.25}
    yield (
        "Three pacers on one limit",
        [("fixed", 20, 1), ("sliding", 30, 60), ("bucket", 30, 60)],
        {"pacers": 3},
    )


def units_for(limit):
    """300, or more where that is under 15 windows of a second or 2 of a minute."""
    return 300 if limit.of == "tokens" else max(300, limit.limit * (15 if limit.window_s == 1 else 2))


if __name__ == "__main__":
    for name, limits, options in scenarios():
        spans, shares, lost = [], [], []
        for settings, seed in itertools.product(limits, range(300 if len(limits) == 1 else 10)):
            limit = Limit(*settings)
            units = units_for(limit) * options.get("pacers", 1)
            run = simulate(limit, units, seed, **options)
            (
                spans.append(run.span_s / run.ideal_s),
                shares.append(run.refusals / units),
                lost.append(run.given_up),
            )
        met = sum(
            a <= 1.2 and b <= 0.13 + options.get("hard", 0) and not c
            for a, b, c in zip(spans, shares, lost, strict=True)
        )
        print(
            f"| {name} | {median(spans):.2f}, {max(spans):.2f} | {median(shares):.0%}, {max(shares):.0%} "
            f"| {sum(lost)} | {met} of {len(spans)} |"
        )
