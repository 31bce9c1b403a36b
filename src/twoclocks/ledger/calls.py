"""The two records of a model call, in a sweep's log or in a log of calls alone."""

from dataclasses import dataclass
from typing import Any

from twoclocks.ledger.records import Layout, Record


@dataclass(kw_only=True, slots=True)
class AboutACall(Record):
    """What both records hold. In a sweep, `key`, `case_id`, `variant` and `repeat` name the call's unit."""

    run: str
    call_key: str
    attempt_id: str
    purpose: str
    model: str
    key: str | None = None
    case_id: str | None = None
    variant: str | None = None
    repeat: int | None = None
    score_key: str | None = None
    """The score that the call is for, unless that is the unit's leading one."""


@dataclass(kw_only=True, slots=True)
class CallRecord(AboutACall):
    """A call that is about to be sent, with the most that it may cost and the reservation that covers that."""

    KIND = "call"

    reservation: str
    reserved_tokens: int
    reserved_nanodollars: int | None = None


@dataclass(kw_only=True, slots=True)
class ReplyRecord(AboutACall):
    """What came of a call: its `output`, or else the `reason` why it has none.

    An app's reply is kept whole, as `body`. `began_s` is the app's time at the call,
    and `new_values` holds what the app had not sent before.
    """

    KIND = "reply"

    tokens: int
    latency_s: float
    nanodollars: int | None = None
    usage: dict[str, Any] | None = None
    listed_dollars: float | None = None
    output: str | None = None
    thinking: str | None = None
    truncated: bool = False
    served_model: str | None = None
    reason: str | None = None
    message: str | None = None
    body: str | None = None
    http_status: int | None = None
    cut_by_our_cap: bool | None = None
    began_s: float | None = None
    new_values: dict[str, str] | None = None


LAYOUT = Layout("state", CallRecord, ReplyRecord)
