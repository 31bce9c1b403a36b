"""An answer on its way into the ledger and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from twoclocks.calls.costs import cost_of
from twoclocks.cost import Cost
from twoclocks.ledger.blobs import content_hash
from twoclocks.ledger.sweeps import OutputRecord
from twoclocks.ledger.transcripts import StoredCalls, pack
from twoclocks.masking import mask_output
from twoclocks.providers.exchange import Exchange, Request
from twoclocks.providers.messages import CallReader
from twoclocks.providers.thinking import split_thinking
from twoclocks.transcript import Call, LazyCalls, Message, Text, Transcript
from twoclocks.transcript_json import with_each_text
from twoclocks.variants.base import NoAnswer


def with_calls(transcript: Transcript, exchanges: Sequence[Exchange], latency_s: float) -> Transcript:
    """The variant's answer, with the calls that led to it. An app that is not metered has none."""
    transcript = replace(transcript, cost=cost_of(exchanges, latency_s))
    if len(exchanges) == 1 and not (exchanges[0].request.verbatim or exchanges[0].reply.body):
        return with_plain_call(transcript, lambda: exchanges[0].request)
    return replace(transcript, calls=_packed(exchanges)) if exchanges else transcript


def with_plain_call(answer: Transcript, request: Callable[[], Request]) -> Transcript:
    """A model's answer to one request, in text alone. Its call is not stored: the prompt and the answer tell it."""

    def build() -> list[Call]:
        sent, cost = request(), answer.cost
        call = replace(
            CallReader(content_hash).sent(sent, answer.served_model),
            reply=Message("assistant", (Text(answer.output),) if answer.output else ()),
            thinking=answer.thinking,
            input_tokens=cost.input_tokens,
            output_tokens=cost.output_tokens,
            latency_s=cost.latency_s,
            truncated=answer.truncated,
        )
        return with_each_text(mask_output, [call])

    return replace(answer, calls=LazyCalls(build))


def unanswered_call(request: Callable[[], Request]) -> LazyCalls:
    """The same call without its reply."""
    return LazyCalls(lambda: with_each_text(mask_output, [CallReader(content_hash).sent(request(), None)]))


def _packed(exchanges: Sequence[Exchange]) -> StoredCalls:
    images: dict[str, bytes] = {}

    def name_image(data: bytes) -> str:
        images[name := content_hash(data)] = data
        return name

    reader = CallReader(name_image)
    try:
        return pack(with_each_text(mask_output, (reader.call(e.request, e.reply) for e in exchanges)), images)
    except RecursionError:
        why = "The unit's messages are not kept, since one holds JSON that is nested too deeply."
        return pack([Call(e.request.model, latency_s=e.reply.latency_s, error=why) for e in exchanges], {})


def answer_columns(transcript: Transcript, answered_at: float) -> dict[str, Any]:
    return {
        "output": transcript.output,
        "structured": transcript.structured or None,
        "stopped": transcript.stopped or None,
        "diverged": transcript.diverged or None,
        "thinking": transcript.thinking or None,
        "stderr": transcript.stderr or None,
        "transcript": transcript.calls.column if isinstance(transcript.calls, StoredCalls) else None,
        "truncated": transcript.truncated,
        "served_model": transcript.served_model,
        "answered_at": answered_at,
        "cost": transcript.cost.stored(),
    }


def failure_columns(error: NoAnswer) -> dict[str, Any]:
    """With the calls that an app made before it failed."""
    columns = {"reason": error.reason, "message": error.message, "stderr": error.stderr or None}
    calls = error.transcript.calls
    return columns | {"transcript": calls.column if isinstance(calls, StoredCalls) else None}


def stored_transcript(record: OutputRecord, calls: Sequence[Call] = ()) -> Transcript:
    """The record's answer. `calls` are those of its `transcript` column, which needs the sweep's blobs to be read."""
    # An earlier release may not have known the marks of its thinking.
    output, more = (record.output or "", "") if record.structured else split_thinking(record.output or "")
    return Transcript(
        output,
        "\n".join(filter(None, (record.thinking, more))),
        bool(record.truncated),
        record.served_model,
        bool(record.structured),
        Cost.from_stored(record.cost) if record.cost else Cost(latency_s=record.latency_s),
        calls,
        record.stderr or "",
        record.stopped or "",
        record.diverged or "",
    )
