"""The meter: a call's tokens are reserved in the ledger before it is sent, and settled after."""

import contextlib
import hashlib
import json
from collections import Counter
from dataclasses import dataclass

from twoclocks.calls.book import ALL_MODELS, LATE_S, LAYOUT, Refused, SpendBook, day_of
from twoclocks.clock import Clock, format_time
from twoclocks.errors import Deferral, LedgerError, Reason
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.store import Store
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, Request


@dataclass(frozen=True, slots=True)
class Charge:
    """What a call is for. A sweep's call also names its unit and attempt, so that an orphan can be settled."""

    attempt_id: str
    purpose: str
    sweep: str | None = None
    run: str | None = None
    key: str | None = None
    attempt: int | None = None


def spend_files(store: Store, account: str) -> LogFiles:
    return LogFiles(store, f"spend/{account}", LAYOUT)


class Meter:
    def __init__(self, store: Store, endpoint: Endpoint, clock: Clock, label: str | None) -> None:
        account = hashlib.sha256(json.dumps([endpoint.identity, endpoint.key()]).encode()).hexdigest()[:16]
        self.book = SpendBook()
        self.log = Log(spend_files(store, account), self.book, clock)
        self._endpoint = endpoint
        self._clock = clock
        self._label = label
        self._excess: Counter[str] = Counter()

    async def declare(self, endpoint: Endpoint) -> None:
        """Record the endpoint's limits. One that it leaves out stays as it was last declared."""
        limits = {scope: dict(known) for scope, known in self.book.account["limits"].items()}
        for scope, declared in {ALL_MODELS: endpoint.limits, **endpoint.model_limits}.items():
            merged = limits.get(scope, {}) | declared.model_dump(exclude_none=True)
            limits[scope] = {name: value for name, value in merged.items() if value != "unlimited"}
        zone = (
            endpoint.reset_zone
            if "reset_zone" in endpoint.model_fields_set
            else self.book.account["reset_zone"]
        )
        account = {"endpoint": endpoint.identity, "reset_zone": zone, "limits": limits}
        if account != self.book.account:
            await self.log.append(
                {"kind": "account", "at": self._clock.wall(), "detail": json.dumps(account)}
            )

    def limit(self, name: str, model: str) -> int | None:
        """The tightest declared limit of this name on a call to the model."""
        return min((limits[name] for _, limits in self.book.limits(model) if name in limits), default=None)

    def today(self) -> str:
        return day_of(self._clock.wall(), self.book.account["reset_zone"])

    async def reserve(self, request: Request, charge: Charge) -> Row | Refused:
        """The committed reservation, or why there is none."""
        likely, most = request.prompt_tokens
        added = request.max_tokens + self._excess[request.model]
        row: Row = {
            "kind": "reserve",
            "at": self._clock.wall(),
            "day": self.today(),
            "model": request.model,
            "label": self._label,
            "attempt_id": charge.attempt_id,
            "purpose": charge.purpose,
            "sweep": charge.sweep,
            "run": charge.run,
            "key": charge.key,
            "attempt": charge.attempt,
            "requests": 1,
            "likely": likely + added,
            "most": most + added,
            "prompt": likely,
            "cap": request.max_tokens,
        }
        self.book.own.add(charge.attempt_id)
        refusal: Refused | None = await self.log.append(row)
        # The release of this attempt's last reservation may have landed meanwhile, and taken the mark.
        (self.book.own.discard if refusal else self.book.own.add)(charge.attempt_id)
        return refusal or row

    def lapsed(self, reservation: Row) -> bool:
        """Whether the endpoint would now count the call in another day or minute than it was booked for."""
        send_at = reservation["send_at"]
        return reservation["day"] != self.today() or bool(send_at and self._clock.wall() > send_at + LATE_S)

    def settle(self, reservation: Row, reply: Reply) -> int:
        """Charge what the provider reports. A call that may have run, and reports nothing, keeps it all."""
        if usage := reply.usage:
            # Chat templates and thinking can add tokens that the request does not show.
            excess = max(usage.prompt, usage.total - reservation["cap"]) - reservation["prompt"]
            self._excess[reservation["model"]] = max(self._excess[reservation["model"]], excess)
        kept = reservation["tokens"] if reply.may_have_run and not usage else 0
        tokens = usage.total if usage else kept
        latency_s = reply.latency_s if reply.may_have_run and reply.status == 200 else None
        self.close(reservation["attempt_id"], tokens=tokens, estimated=kept, latency_s=latency_s)
        return tokens

    def close(
        self,
        attempt_id: str,
        *,
        tokens: int,
        requests: int = 1,
        estimated: int = 0,
        latency_s: float | None = None,
    ) -> None:
        """No one waits for this commit: until it lands, the reservation stands, which errs on the safe side."""
        row = {"kind": "settle", "at": self._clock.wall(), "attempt_id": attempt_id, "latency_s": latency_s}
        with contextlib.suppress(LedgerError):  # The next reservation reports it; an answer must still land.
            self.log.submit([row | {"requests": requests, "tokens": tokens, "estimated": estimated}])

    def release(self, attempt_id: str) -> None:
        """The call was never sent."""
        self.close(attempt_id, tokens=0, requests=0)

    def deferral(self, refusal: Refused, request: Request) -> Deferral:
        limit = f"{refusal.limit} {refusal.ceiling:,} of {self._endpoint.identity}"
        if refusal.why == "never":
            return Deferral(
                Reason.MISCONFIGURED,
                f"The prompt and its output cap of {request.max_tokens:,} tokens can never fit {limit}. "
                "Lower max_tokens, or raise the limit.",
            )
        remedy = f"It resets at {format_time(refusal.until)}" if refusal.until else "Raise it to go on"
        return Deferral(Reason.BUDGET, f"The next call would pass {limit}. {remedy}.", refusal.until)
