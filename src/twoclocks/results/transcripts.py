"""The calls of a sweep's units, read from its ledger."""

import functools
import json
import re
from collections.abc import Callable, Iterable

import pandas as pd

from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.files import LogFiles, Row
from twoclocks.ledger.sweeps import State
from twoclocks.ledger.transcripts import unpack
from twoclocks.masking import mask_output
from twoclocks.providers.exchange import Path, Reply, ReplyKind, Request
from twoclocks.providers.messages import read_reply
from twoclocks.results.table import SweepTable, to_rows
from twoclocks.transcript import Call, LazyCalls
from twoclocks.transcript_json import with_each_text

_REPLY = [
    "call_key",
    "model",
    "served_model",
    "output",
    "thinking",
    "body",
    "usage",
    "latency_s",
    "truncated",
]
_OF_RESPONSES = re.compile(r'"object":\s*"response"|"type":\s*"response\.')


def calls_reader(files: LogFiles) -> Callable[[str], LazyCalls]:
    """What gives the calls of a record's `transcript` column. Units share the reading of a blob."""
    blob = functools.lru_cache(64)(Blobs(files).get)
    return lambda column: LazyCalls(lambda: unpack(column, blob))


def replies_of(table: SweepTable, units: Iterable[int]) -> "pd.Series[int]":
    """The `unit` of each record of a reply that one of these units' variants was given."""
    replies = table.of(State.REPLY)
    return replies["unit"][
        replies["unit"].isin(units) & (replies["purpose"] == "case") & replies["reason"].isna()
    ]


def calls_so_far(table: SweepTable, replies: "pd.Series[int]") -> dict[int, list[Call]]:
    """By unit, the calls that led to no answer yet. They lack their messages, which are stored with the answer."""
    by_key: dict[int, dict[str, Call]] = {}
    for unit, row in zip(
        replies, to_rows(table.read(_REPLY, replies.index)) if len(replies) else [], strict=True
    ):
        by_key.setdefault(unit, {})[row["call_key"]] = _replied(row)
    return {unit: with_each_text(mask_output, calls.values()) for unit, calls in by_key.items()}


def _replied(row: Row) -> Call:
    reply = Reply(ReplyKind.ANSWER, row["output"] or "", row["thinking"] or "", body=row["body"] or "")
    path: Path = "/responses" if _OF_RESPONSES.search(reply.body) else "/chat/completions"
    said, thinking = read_reply(reply, Request(row["model"], path, {}, 0))
    usage = json.loads(row["usage"] or "{}")
    return Call(
        row["served_model"] or row["model"],
        reply=said if said.parts else None,
        thinking=thinking,
        input_tokens=usage.get("prompt"),
        output_tokens=usage.get("completion"),
        latency_s=row["latency_s"],
        truncated=bool(row["truncated"]),
    )
