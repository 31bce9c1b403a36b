"""From a reply's status, headers and bytes to what it means. Pure, and it never raises."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from twoclocks.providers.allowances import read_allowances
from twoclocks.providers.complaint import MAX_MESSAGE_CHARS, read_complaint
from twoclocks.providers.envelope import Envelope, ToolCall, joined, mapping, number, read_envelope
from twoclocks.providers.exchange import Kind, Reply
from twoclocks.providers.rules import implied_status, judge
from twoclocks.providers.thinking import split_thinking
from twoclocks.providers.waits import server_now, stated_wait

_FINISHES = (
    (Kind.TRUNCATED, re.compile(r"length|max_(output_)?tokens|model_length|model_context_window_exceeded")),
    (
        Kind.REJECTED,
        # Asked again, a paused turn would start over, so it is the case's own, like a call that is malformed.
        re.compile(
            r"content_filter|refusal|(image_)?(safety|recitation|prohibited)|blocklist|sensitive|guardrail|spii"
            r"|language|pause_turn|malformed_|unexpected_tool_call|too_many_tool_calls"
        ),
    ),
    (Kind.SERVER_ERROR, re.compile(r"\w*error|abort|cancel|timeout|insufficient_system_resource")),
)
# An empty reply is the model's answer only if it ended in one of these ways.
_NATURAL_ENDS = {"", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"}


def classify(
    status: int,
    headers: Mapping[str, str],
    body: bytes,
    now: float,
    sent: Iterable[str] = (),
    ties: Sequence[bytes] = (),
) -> Reply:
    """`now` is the wall clock. `sent` holds the prompt's texts, so that an echo of them decides nothing.

    `ties` holds a sort key for each document of a rerank, for those whose scores are equal.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    found = read_envelope(body)
    reply = Reply(
        Kind.ANSWER,
        # A broken stream's running total is less than what was spent.
        usage=found.usage if found.finish or not found.streamed else None,
        served_model=found.model,
        status=status,
        content_type=headers.get("content-type", "")[:200],
        size_bytes=len(body),
        provider_timings_s=found.timings_s | _header_timings(headers),
    )
    groq = "x-groq-region" in headers or b'"x_groq":' in body
    answered = found.content is not None or found.ranking is not None or bool(found.finish)
    if status // 100 == 2 and answered and not found.error:
        if any("limit" in name for name in headers):
            reply.allowances = read_allowances(headers, "", server_now(headers, now), groq=groq)
        _read_answer(reply, found, ties)
    else:
        _read_failure(reply, found, status, headers, server_now(headers, now), sent, groq)
    return reply


def _read_answer(reply: Reply, found: Envelope, ties: Sequence[bytes]) -> None:
    if (scores := found.ranking) is not None:
        tie = dict(enumerate(ties))
        reply.text = json.dumps(sorted(scores, key=lambda at: (-scores[at], tie.get(at, b""), at)))
        return
    reply.text, inline = split_thinking(joined(found.content or []))
    reply.thinking = "\n".join(filter(None, (joined(found.thinking), inline)))
    if found.calls:
        reply.text = "\n\n".join(filter(None, (reply.text.strip(), _calls_as_json(found.calls))))
    finish = found.finish.lower()
    reply.kind = next((kind for kind, names in _FINISHES if names.match(finish)), Kind.ANSWER)
    if found.refusal and not reply.text:
        reply.kind, reply.message = (
            Kind.REJECTED,
            f"The model refused: {joined(found.refusal)}"[:MAX_MESSAGE_CHARS],
        )
    elif reply.kind is not Kind.ANSWER:
        reply.message = f"The reply ended with finish reason {found.finish}."
    elif found.content is None or (not finish and (found.streamed or not (found.content or found.calls))):
        reply.kind, reply.message = Kind.SERVER_ERROR, "The reply stopped before its end."
    elif not reply.text.strip() and finish not in _NATURAL_ENDS:
        reply.kind, reply.message = (
            Kind.SERVER_ERROR,
            f"The reply is empty, with finish reason {found.finish}.",
        )
    if reply.kind is Kind.SERVER_ERROR:
        reply.text = ""


def _calls_as_json(calls: list[ToolCall]) -> str:
    """One line: an object for one call, and a list of them for several. Ids are left out, as they are random."""
    listed = [{"name": call.name, "arguments": call.arguments} for call in calls]
    try:
        return json.dumps(listed[0] if len(listed) == 1 else listed, ensure_ascii=False)
    except RecursionError:
        return ""


def _read_failure(
    reply: Reply,
    found: Envelope,
    status: int,
    headers: dict[str, str],
    now: float,
    sent: Iterable[str],
    groq: bool,
) -> None:
    complaint = read_complaint(found.error or found.other, sent)
    said, meant = complaint.said, status
    if status // 100 == 2:
        # A body of no known shape may be an answer, or part of one, whose words must decide nothing.
        flat = any(isinstance(mapping(found.other).get(name), str) for name in ("message", "detail"))
        said = said if found.error or complaint.page or flat else ""
        meant = complaint.code or implied_status(said)
        if complaint.page and not re.search(r"gateway|unavailable|time.?out|error|maintenance", said):
            meant = 404
    headers = complaint.headers | headers
    reply.allowances = read_allowances(headers, said, now, groq=groq)
    wait_s = stated_wait(headers, said, reply.allowances, now)
    rule = judge(meant, said, reply.allowances, wait_s)
    reply.kind, reply.quota_period, reply.cause = rule.kind, rule.period, rule.cause
    # Google's hint on a daily quota is only the start of the next minute.
    misleads = rule.period == "day" and re.search(r"quotaid: |retrydelay: |resource_exhausted", said)
    if rule.kind is Kind.QUOTA:
        reply.wait_s = None if misleads else wait_s or None
    elif rule.kind in (Kind.THROTTLED, Kind.SERVER_ERROR):
        reply.wait_s = wait_s

    told = (
        f"redirected to {headers.get('location', 'nowhere')[:300]}"
        if status // 100 == 3
        else complaint.message
    )
    reply.message = f"HTTP {status}: {told or 'the reply holds no answer and no message'}"
    worked = found.usage or found.content or found.calls or found.thinking or "failed_generation" in said
    # A provider's own "overloaded" is a refusal. A gateway's 5xx says nothing of what ran behind it.
    overloaded = meant in (498, 503, 529) and status == meant and not isinstance(found.other, str)
    reply.may_have_run = bool(worked) or (rule.kind is Kind.SERVER_ERROR and not overloaded)


def _header_timings(headers: Mapping[str, str]) -> dict[str, float]:
    timing = re.search(r"dur=([0-9.]+)", headers.get("server-timing", ""))
    ms = number(headers.get("openai-processing-ms") or (timing and timing[1]))
    return {} if ms is None else {"processing": ms / 1000}
