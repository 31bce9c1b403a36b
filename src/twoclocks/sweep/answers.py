"""An answer on its way into the ledger and back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from twoclocks.calls.costs import cost_of
from twoclocks.cost import Cost
from twoclocks.ledger.sweeps import OutputRecord
from twoclocks.providers.exchange import Exchange
from twoclocks.providers.thinking import split_thinking
from twoclocks.transcript import Transcript


def with_calls(transcript: Transcript, exchanges: Sequence[Exchange], latency_s: float) -> Transcript:
    """The variant's answer, with the calls that led to it. An app that is not metered has none."""
    return replace(transcript, cost=cost_of(exchanges, latency_s))


def answer_columns(transcript: Transcript, answered_at: float) -> dict[str, Any]:
    return {
        "output": transcript.output,
        "structured": transcript.structured or None,
        "thinking": transcript.thinking or None,
        "stderr": transcript.stderr or None,
        "truncated": transcript.truncated,
        "served_model": transcript.served_model,
        "answered_at": answered_at,
        "cost": transcript.cost.stored(),
    }


def stored_transcript(record: OutputRecord) -> Transcript:
    output, more = split_thinking(record.output or "")  # An earlier release may not have known its marks.
    thinking = "\n".join(filter(None, (record.thinking, more)))
    cost = Cost.from_stored(record.cost) if record.cost else Cost(latency_s=record.latency_s)
    return Transcript(
        output, thinking, bool(record.truncated), record.served_model, bool(record.structured), cost=cost
    )
