"""Interleaved pairs of a live call and a replay call, which does no model work."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from twoclocks.calls.account import Call
from twoclocks.calls.caller import Caller
from twoclocks.calls.meter import Meter
from twoclocks.calls.reservation import Hold
from twoclocks.calls.state import ALL_MODELS, CAPS, NANO
from twoclocks.cost import format_dollars
from twoclocks.errors import Deferral, Reason
from twoclocks.providers.allowances import DAY_S
from twoclocks.providers.client import Client
from twoclocks.providers.config import Endpoint
from twoclocks.providers.dialects import chat_request
from twoclocks.providers.exchange import PREFLIGHT_PROMPT, Reply, ReplyKind
from twoclocks.replay import FIXED_PATH, Replay, fixed_headers, serving
from twoclocks.text import excerpt

PAIRS = 20
NIGHTLY_PAIRS_WITH_NO_CAP = 5
CAP_SHARE = 0.1
REPLAY_DELAY_S = 0.05
REPLAY_TIMEOUT_S = 20.0
ERRORS_IN_A_ROW = 3
_OUTPUT_TOKENS = 16
_PURPOSE = "probe"

Side = Literal["live", "replay"]


@dataclass(frozen=True)
class ReplayPath:
    """The way to a replay server. `headers` are its own login, and never hold the model's key."""

    kind: Literal["replay_url", "control_plane", "local"]
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Sample:
    """One call. A replay's times are without its fixed delay. `error` is the class of a failure."""

    pair: int
    side: Side
    status: int | None
    first_byte_ms: float | None
    total_ms: float
    bytes: int
    content_type: str
    error: str | None
    message: str
    provider_ms: dict[str, float]


@dataclass
class Pairs:
    """A probe's calls. `stopped` says why there are fewer than `planned`, unless errors in a row ended them."""

    endpoint: Endpoint
    model: str
    path: ReplayPath
    planned: int
    samples: list[Sample] = field(default_factory=list)
    stopped: Deferral | None = None

    def of(self, side: Side) -> list[Sample]:
        return [sample for sample in self.samples if sample.side == side]


@contextlib.contextmanager
def replay_path(url: str | None, control_plane: ReplayPath | None) -> Iterator[ReplayPath]:
    """The user's replay server, else the control plane's, else one in this process."""
    if path := ReplayPath("replay_url", url) if url else control_plane:
        yield path
    else:
        with serving(Replay()) as local:
            yield ReplayPath("local", local)


class _Share:
    """The part of each daily cap that all of a day's probes may take."""

    def __init__(self, meter: Meter, model: str) -> None:
        self._meter, self._model = meter, model
        self.caps: dict[tuple[str, str], float] = {
            (scope, CAPS[name]): ceiling
            for scope, name, ceiling in meter.state.limits(model)
            if "day" in name
        }

    def learn(self, reply: Reply) -> None:
        """A cap that a reply's headers state is known too."""
        for stated in reply.allowances:
            if stated.limit and stated.window_s == DAY_S:
                cap = self._model, stated.of
                self.caps[cap] = min(stated.limit, self.caps.get(cap, stated.limit))

    async def check(self, _: Hold) -> None:
        """Runs once the call is reserved, so that probes on other machines cannot pass the share together."""
        today = self._meter.today()
        for (scope, unit), cap in self.caps.items():
            used = sum(
                getattr(use, unit)
                for (day, model, _, purpose), use in self._meter.state.totals.items()
                if (day, purpose) == (today, _PURPOSE) and scope in (ALL_MODELS, model)
            )
            if used > CAP_SHARE * cap:
                whole = format_dollars(cap / NANO) if unit == "nanodollars" else f"{cap:,.0f} {unit}"
                raise Deferral(
                    Reason.BUDGET,
                    f"Another call would take today's probes past {CAP_SHARE:.0%} of {whole} a day.",
                )


async def take_pairs(
    caller: Caller, endpoint: Endpoint, model: str, path: ReplayPath, count: int | None, nightly: bool = False
) -> Pairs:
    """The live call goes first in every other pair, starting with the first, whose answer the replay matches."""
    account = await caller.account(endpoint)
    share = _Share(account.meter, model)
    usual = NIGHTLY_PAIRS_WITH_NO_CAP if nightly and not share.caps else PAIRS
    pairs = Pairs(endpoint, model, path, count or usual)
    request = chat_request(
        endpoint, model, [{"role": "user", "content": PREFLIGHT_PROMPT}], {"max_tokens": _OUTPUT_TOKENS}
    )

    async def live(number: int) -> Sample:
        async with account.model(model).slots:
            call = await account.send(Call(endpoint, request, _PURPOSE), share.check)
        if call.deferral and call.deferral.reason is Reason.LEASE_ENDING:
            raise call.deferral  # Cut short by our own lease, which is no fault of the endpoint.
        share.learn(call.reply)
        if call.reply.adapted:
            return await live(number)
        return _sample(number, "live", call.reply, 0.0)

    async def replay(number: int) -> Sample:
        if refusal := caller.lease.refusal(2 * REPLAY_DELAY_S):
            raise refusal
        answered = [sample for sample in pairs.of("live") if not sample.error]
        like = (answered[-1].bytes, answered[-1].content_type) if answered else (0, "")
        timeout_s = min(REPLAY_TIMEOUT_S, endpoint.timeout + REPLAY_DELAY_S, caller.lease.usable_s)
        headers = {**path.headers, **fixed_headers(REPLAY_DELAY_S, *like)}
        reply = await client.post(path.url + FIXED_PATH, {}, timeout_s, headers)
        if reply.kind is ReplyKind.TIMEOUT and (refusal := caller.lease.refusal()):
            raise refusal
        if reply.kind is ReplyKind.ANSWER and reply.latency_s < 0.9 * REPLAY_DELAY_S:
            reply.kind = ReplyKind.MISCONFIGURED
            reply.message = "It answered before its fixed delay, so it is not `twoclocks replay`."
        return _sample(number, "replay", reply, REPLAY_DELAY_S)

    async with contextlib.aclosing(Client(caller.lease.clock)) as client:
        try:
            for number in range(1, pairs.planned + 1):
                for call in (live, replay) if number % 2 else (replay, live):
                    pairs.samples.append(await call(number))
                if _keeps_failing(pairs.of("live")) or _keeps_failing(pairs.of("replay")):
                    break
        except Deferral as refusal:
            pairs.stopped = refusal
    return pairs


def _keeps_failing(samples: list[Sample]) -> bool:
    return sum(bool(sample.error) for sample in samples[-ERRORS_IN_A_ROW:]) == ERRORS_IN_A_ROW


def _sample(number: int, side: Side, reply: Reply, delay_s: float) -> Sample:
    answered = reply.kind in (ReplyKind.ANSWER, ReplyKind.TRUNCATED)

    def net_ms(seconds: float) -> float:
        return round(max(seconds - delay_s * answered, 0.0) * 1000, 2)

    no_reply = reply.kind is ReplyKind.SERVER_ERROR and reply.status is None
    return Sample(
        pair=number,
        side=side,
        status=reply.status,
        first_byte_ms=None if reply.first_byte_s is None else net_ms(reply.first_byte_s),
        total_ms=net_ms(reply.latency_s),
        bytes=reply.size_bytes,
        content_type=reply.content_type,
        error=None if answered else "connection" if no_reply else reply.kind.value,
        message="" if answered else excerpt(reply.message, 300),
        provider_ms={name: round(seconds * 1000, 2) for name, seconds in reply.provider_timings_s.items()},
    )
