"""A reply on its way into the ledger and back."""

from dataclasses import asdict
from typing import Any

from twoclocks.calls.account import CallResult
from twoclocks.ledger.calls import ReplyRecord
from twoclocks.masking import mask, mask_message, unmask
from twoclocks.providers.envelope import is_stream
from twoclocks.providers.exchange import Reply, ReplyKind, Usage
from twoclocks.providers.redact import HIDDEN


def reply_columns(result: CallResult) -> dict[str, Any]:
    reply, cost = result.reply, result.charged() | {"latency_s": result.reply.latency_s}
    cost |= {"usage": reply.usage and asdict(reply.usage), "listed_dollars": reply.listed_dollars}
    if result.deferral:
        return cost | {"reason": result.deferral.reason, "message": result.deferral.message}
    if reply.kind is ReplyKind.REJECTED:
        return cost | {"reason": reply.kind, "message": mask_message(reply.message)}
    said = {"output": reply.text, "thinking": reply.thinking or None, "served_model": reply.served_model}
    return (
        cost | said | {"truncated": reply.kind is ReplyKind.TRUNCATED} | (_whole(reply) if reply.body else {})
    )


def _whole(reply: Reply) -> dict[str, Any]:
    """An app's reply. A stream that holds a secret has it in pieces, which no mask finds, so it is not kept."""
    text, thinking = mask(reply.text), mask(reply.thinking)
    has_secret = (text, thinking) != (reply.text, reply.thinking) or HIDDEN in text + thinking
    return {
        "output": text,
        "thinking": thinking or None,
        "body": None if has_secret and is_stream(reply.body) else mask(reply.body),
        "http_status": reply.status,
        "cut_by_our_cap": reply.cut_by_our_cap or None,
    }


def recorded_reply(record: ReplyRecord) -> Reply:
    return Reply(
        ReplyKind.TRUNCATED if record.truncated else ReplyKind.ANSWER,
        record.output or "",
        record.thinking or "",
        served_model=record.served_model,
        latency_s=record.latency_s,
        status=record.http_status,
        body=unmask(record.body or ""),
        cut_by_our_cap=bool(record.cut_by_our_cap),
        usage=Usage(**record.usage) if record.usage else None,
        listed_dollars=record.listed_dollars,
    )
