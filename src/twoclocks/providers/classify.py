"""What a reply means, from its status, headers and bytes. Pure, and it never raises."""

import json
import re
from collections.abc import Mapping

from twoclocks.providers.allowances import read_allowances
from twoclocks.providers.contents import Contents, ToolCall, joined
from twoclocks.providers.dialects import read_body
from twoclocks.providers.envelope import mapping, number
from twoclocks.providers.error_text import MAX_MESSAGE_CHARS, read_error
from twoclocks.providers.exchange import Reply, ReplyKind, Request
from twoclocks.providers.remedies import texts_sent
from twoclocks.providers.rules import implied_status, matching_rule
from twoclocks.providers.thinking import split_thinking
from twoclocks.providers.waits import server_now, stated_wait

_FINISHES = (
    (
        ReplyKind.TRUNCATED,
        re.compile(r"length|max_(output_)?tokens|model_length|model_context_window_exceeded|continuation"),
    ),
    (
        ReplyKind.REJECTED,
        # Asked again, a paused turn would start over, so it is the case's own, like a call that is malformed.
        re.compile(
            r"content_filter|refusal|(image_)?(safety|recitation|prohibited)|blocklist|sensitive|guardrail|spii"
            r"|language|pause_turn|malformed_|unexpected_tool_call|too_many_tool_calls"
            r"|schema_enforcement_failed|model_armor|escalation"
        ),
    ),
    (ReplyKind.MISCONFIGURED, re.compile(r"pup_limited_disabled")),
    (ReplyKind.SERVER_ERROR, re.compile(r"\w*error|abort|cancel|timeout|insufficient_system_resource")),
)
# An empty reply is the model's answer only if it ended in one of these ways.
_NATURAL_ENDS = {"", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"}


def classify(
    status: int, headers: Mapping[str, str], body: bytes, now: float, request: Request | None = None
) -> Reply:
    """The `Reply` that an HTTP response to `request` amounts to. `now` is the wall clock."""
    headers = {name.lower(): value for name, value in headers.items()}
    found = read_body(body, request)
    reply = Reply(
        ReplyKind.ANSWER,
        # A broken stream's running total is less than what was spent.
        usage=found.usage if found.finish or not found.streamed else None,
        served_model=found.model,
        status=status,
        content_type=headers.get("content-type", "")[:200],
        size_bytes=len(body),
        provider_timings_s=found.timings_s | _header_timings(headers),
    )
    now = server_now(headers, now)
    answered = found.text is not None or bool(found.finish)
    if status // 100 == 2 and answered and not found.error:
        reply.allowances = read_allowances(headers, "", now, groq=found.from_groq)
        _read_answer(reply, found)
    else:
        _read_failure(reply, found, status, headers, now, request)
    if request and request.verbatim:
        _leave_to_the_app(reply, request, body.decode("utf-8-sig", "replace"))
    elif found.calls:
        reply.body = body.decode("utf-8-sig", "replace")
    return reply


def _leave_to_the_app(reply: Reply, request: Request, body: str) -> None:
    """An app deals with a filter or a fault in its own request as it would without us, so it is given those."""
    reply.body = body
    if reply.kind is ReplyKind.REJECTED and reply.status == 200 and not reply.message.startswith("HTTP"):
        reply.kind = ReplyKind.ANSWER
    elif reply.cause in ("cap", "params") and not any(n in body for n in request.set_by_us - {"model"}):
        reply.kind, reply.cause = ReplyKind.REJECTED, ""
    a_later_choice = re.search(r'"finish_reason"\s*:\s*"length"', body) if request.default_cap else None
    reply.cut_by_our_cap = request.default_cap and (reply.kind is ReplyKind.TRUNCATED or bool(a_later_choice))


def _read_answer(reply: Reply, found: Contents) -> None:
    reply.text, inline = split_thinking(joined(found.text or []))
    reply.thinking = "\n".join(filter(None, (joined(found.thinking), inline)))
    if found.calls:
        reply.text = "\n\n".join(filter(None, (reply.text.strip(), _calls_as_json(found.calls))))
    reply.kind, reply.message = _ending(found, reply.text)
    if reply.kind is ReplyKind.SERVER_ERROR:
        reply.text = ""


def _ending(found: Contents, text: str) -> tuple[ReplyKind, str]:
    """The kind of a reply that holds a message, and the reason if it is no whole answer."""
    finish = found.finish.lower()
    if found.refusal and not text:
        return ReplyKind.REJECTED, f"The model refused: {joined(found.refusal)}"[:MAX_MESSAGE_CHARS]
    for kind, names in _FINISHES:
        if names.match(finish):
            return kind, f"The reply ended with finish reason {found.finish}."
    if found.text is None or (not finish and (found.streamed or not (found.text or found.calls))):
        return ReplyKind.SERVER_ERROR, "The reply stopped before its end."
    if not text.strip() and finish not in _NATURAL_ENDS:
        return ReplyKind.SERVER_ERROR, f"The reply is empty, with finish reason {found.finish}."
    return ReplyKind.ANSWER, ""


def _calls_as_json(calls: list[ToolCall]) -> str:
    """Tool calls as one line: an object for one, a list for several. Ids are random, so they are left out."""
    listed = [{"name": call.name, "arguments": call.arguments} for call in calls]
    try:
        return json.dumps(listed[0] if len(listed) == 1 else listed, ensure_ascii=False)
    except RecursionError:
        return ""


def _read_failure(
    reply: Reply, found: Contents, status: int, headers: dict[str, str], now: float, request: Request | None
) -> None:
    error = read_error(found.error or found.other, texts_sent(request) if request else ())
    words, meant_status = error.words, status
    if status // 100 == 2:
        # A body of no known shape may be an answer, or part of one, whose words must decide nothing.
        flat = any(isinstance(mapping(found.other).get(name), str) for name in ("message", "detail"))
        words = words if found.error or error.is_page or flat else ""
        meant_status = error.code or implied_status(words)
        if error.is_page and not re.search(r"gateway|unavailable|time.?out|error|maintenance", words):
            meant_status = 404
    headers = error.headers | headers
    reply.allowances = read_allowances(headers, words, now, groq=found.from_groq)
    wait_s = stated_wait(headers, words, reply.allowances, now)
    rule = matching_rule(meant_status, words, reply.allowances, wait_s)
    reply.kind, reply.quota_period, reply.cause = rule.kind, rule.period, rule.cause
    # Google's hint on a daily quota is only the start of the next minute.
    misleads = rule.period == "day" and re.search(r"quotaid: |retrydelay: |resource_exhausted", words)
    if rule.kind is ReplyKind.QUOTA:
        reply.wait_s = None if misleads else wait_s or None
    elif rule.kind in (ReplyKind.THROTTLED, ReplyKind.SERVER_ERROR):
        reply.wait_s = wait_s

    redirect = f"redirected to {headers.get('location', 'nowhere')[:300]}"
    message = redirect if status // 100 == 3 else error.message
    reply.message = f"HTTP {status}: {message or 'the reply holds no answer and no message'}"
    worked = found.usage or found.text or found.calls or found.thinking or "failed_generation" in words
    worked = worked or rule.kind is ReplyKind.TRUNCATED
    # A provider's own "overloaded" is a refusal. A gateway's 5xx says nothing of what ran behind it.
    overloaded = status in (498, 503, 529) and not isinstance(found.other, str)
    reply.may_have_run = bool(worked) or (rule.kind is ReplyKind.SERVER_ERROR and not overloaded)


def _header_timings(headers: Mapping[str, str]) -> dict[str, float]:
    timing = re.search(r"dur=([0-9.]+)", headers.get("server-timing", ""))
    ms = number(headers.get("openai-processing-ms") or (timing and timing[1]))
    return {} if ms is None else {"processing": ms / 1000}
