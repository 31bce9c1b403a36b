"""A reply on its way into the ledger and back."""

from dataclasses import asdict
from typing import Any

from twoclocks.calls.account import CallResult
from twoclocks.ledger.calls import ReplyRecord
from twoclocks.providers.exchange import Reply, ReplyKind, Usage


def reply_columns(result: CallResult) -> dict[str, Any]:
    reply, cost = result.reply, {"tokens": result.tokens, "latency_s": result.reply.latency_s}
    cost |= {"usage": reply.usage and asdict(reply.usage), "listed_dollars": reply.listed_dollars}
    if result.deferral:
        return cost | {"reason": result.deferral.reason, "message": result.deferral.message}
    if reply.kind is ReplyKind.REJECTED:
        return cost | {"reason": reply.kind, "message": reply.message}
    said = {"output": reply.text, "thinking": reply.thinking or None, "served_model": reply.served_model}
    return cost | said | {"truncated": reply.kind is ReplyKind.TRUNCATED}


def recorded_reply(record: ReplyRecord) -> Reply:
    return Reply(
        ReplyKind.TRUNCATED if record.truncated else ReplyKind.ANSWER,
        record.output or "",
        record.thinking or "",
        served_model=record.served_model,
        latency_s=record.latency_s,
        usage=Usage(**record.usage) if record.usage else None,
        listed_dollars=record.listed_dollars,
    )
