"""Replies are classed by meaning. Those here are made up, and their classes model-labelled."""

import json

import pytest

from provider_replies import SAMPLES, chat, delta, read, sample, stream
from twoclocks.providers.classify import classify
from twoclocks.providers.exchange import ReplyKind, Request

KINDS = {"quota_exhausted": ReplyKind.QUOTA, "config_error": ReplyKind.MISCONFIGURED}


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize("name", SAMPLES)
def test_provider_sample(name):
    reply, expected = sample(name), SAMPLES[name]
    assert reply.kind == KINDS.get(expected["expect"], expected["expect"])
    assert reply.wait_s == expected["wait_s"]
    if reply.kind is ReplyKind.ANSWER:
        assert reply.text in ("Lisbon", "Lisbon\u2028Portugal")
        assert reply.served_model == "demo-model"
    else:
        assert reply.message
        assert not reply.text


FAILURES = {
    ReplyKind.THROTTLED: [
        (200, error("slow down", code=429)),
        (200, error("Easy there.", type="rate_limit_error")),
        (200, {"object": "error", "message": "Busy.", "code": "429"}),
        (200, {"message": "Too many requests"}),
        (200, stream(delta("Li"), {"error": {"message": "Busy."}, "status_code": 429})),
        (200, stream(delta("Li")) + 'event: error\ndata: {"message": "Too many requests"}\n\n'),
        (429, ""),
        (429, "<html><title>429</title><body>Daily quota, billing, credits</body></html>"),
        (429, error("Over 20,000 input tokens per minute. Reduce the length of the prompt or max_tokens.")),
        (429, error("Limit of 20 per minute. Add 10 credits to unlock 1000 requests per day.")),
        (429, error("Rate limit hit. Upgrade to a monthly plan at https://example.invalid/daily")),
        (429, error("You exceeded your current quota; check your billing.", status="RESOURCE_EXHAUSTED")),
        (429, {"message": "Service tier capacity exceeded.", "type": "invalid_request_error"}),
        (429, {"message": "High traffic.", "code": "queue_exceeded"}),
        (429, error("tokens per min: Limit 10000, Used 0, Requested 10000")),
        (429, error("Over the limit: 0.5 requests a second")),
        (402, error("Not enough credits now.", metadata={"limit_source": "openrouter_in_flight_budget"})),
        (403, error("API rate limit exceeded.")),
    ],
    ReplyKind.QUOTA: [
        (200, error("Rate limit exceeded: free-models-per-day", code=429)),
        (429, error("Check your plan.", type="insufficient_quota")),
        (429, error("Stopped.", code="project_spend_limit_exceeded")),
        (429, error("Limit hit.", metadata={"limit_source": "openrouter_free_tier_daily"})),
        (429, error("Limit hit.", details=[{"quotaId": "RequestsPerMinute"}, {"quotaId": "RequestsPerDay"}])),
        (429, error("Rate limit of 50 per 86400s exceeded for UserByModelByDay.")),
        (429, {"message": "Tokens per day limit exceeded: too many tokens.", "code": "token_quota_exceeded"}),
        (429, {"error": "you have reached your weekly usage limit, upgrade for more"}),
        (403, {"statusCode": 403, "message": "Token quota is exceeded. Try again in 5 hours."}),
        (402, ""),
        (402, error("This needs more credits, or fewer max_tokens.")),
        (400, error("Blocked.", code="blocked_api_access")),
        (400, error("You have reached your specified API usage limits.", type="invalid_request_error")),
    ],
    ReplyKind.REJECTED: [
        (200, chat(None, "content_filter", refusal="I cannot help.")),
        (200, chat(None, refusal="I cannot help.")),
        (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
        (200, {"type": "message", "content": [], "stop_reason": "refusal"}),
        (200, 'error: {"code":400,"message":"the request exceeds the available context size"}\n\n'),
        (200, error("Upstream failed.", code=400, metadata={"raw": json.dumps(error("prompt is too long"))})),
        (429, error("tokens per min (TPM): Limit 30000, Requested 41000. Try again in 20s.")),
        (413, "<html><title>413 Request Entity Too Large</title></html>"),
        (400, error("The prompt's size is beyond the context window.")),
        (400, error("Invalid 'messages[0].content': string too long.")),
        (400, [error("The input token count (9) exceeds the maximum allowed (8).")]),
        (400, error("Please reduce the length of the messages.")),
        (400, error("The response was filtered.", code="content_filter")),
        (400, error("messages: text content blocks must be non-empty")),
        (400, error("Bad JSON.", code="json_validate_failed", failed_generation="my API key is invalid")),
        (403, error("Blocked.", metadata={"patterns": ["x"], "flagged_input": "my daily quota is exceeded"})),
        (422, {"error": "Bad text.", "error_type": "Tokenizer"}),
        (500, error("input (900 tokens) is too large to process. increase the physical batch size")),
    ],
    ReplyKind.MISCONFIGURED: [
        (200, "<!doctype html><html><head><title>Chat UI</title></head></html>"),
        (200, {"error": "Unexpected endpoint or method."}),
        (200, error("No.", code="invalid_api_key")),
        (301, ""),
        (307, chat("Lisbon")),
        (401, error("Rate limit your attempts, and try again in 5s.")),
        (403, "<html><title>Just a moment...</title><p>content filter</p></html>"),
        (403, error("Your account has been flagged.")),
        (404, "404 page not found"),
        (407, ""),
        (400, error("Gone.", code="model_decommissioned")),
        (400, [error("User location is not supported.", status="FAILED_PRECONDITION")]),
        (400, error("Unknown parameter: 'context_length'.")),
        (400, error("`max_tokens` must be less than or equal to `8192`, which is under the context_window")),
        (400, error("Bad temperature for input: 'explain the context length and content filter'")),
        (422, {"detail": [{"msg": "Field required", "input": {"content": "prompt is too long"}}]}),
        (424, {"error": "This is not a re-ranker.", "error_type": "Backend"}),
        (429, [error("Quota exceeded for requests per day, limit: 0, model: m. Please retry in 9s.")]),
        (501, "<html><title>Error response</title></html>"),
    ],
    ReplyKind.SERVER_ERROR: [
        (200, ""),
        (200, {}),
        (200, {"choices": []}),
        (200, {"choices": [{"message": {"content": None}}]}),
        (200, {"choices": [{"finish_reason": "stop"}]}),
        (200, chat({"answer": 8})),
        (200, chat("Lis", "error")),
        (200, chat("Lis", "abort")),
        (200, {"choices": [{"message": {"content": "Lis"}, "error": {"code": 502, "message": "Lost."}}]}),
        (200, json.dumps(chat("the context length and the daily quota"))[:-30]),
        (200, "The context length is what a model can read."),
        (200, stream(delta("Lis")) + "data: [DONE]\n\n"),
        (200, stream(delta("Li")) + 'data: {"choi\n\n' + stream(delta("on", "stop"))),
        (200, "<html><title>502 Bad Gateway</title></html>"),
        (200, "[" * 100_000),
        (408, ""),
        (498, error("Flex capacity exceeded.")),
        (500, chat("Lisbon")),
        (500, error("context deadline exceeded")),
        (502, "<html><title>Bad gateway</title>invalid api key, context length</html>"),
        (503, error("Daily maintenance; the quota service is down.")),
        (529, error("Overloaded.")),
    ],
    ReplyKind.TRUNCATED: [
        (200, chat(None, "length")),
        (200, chat("Lis", "model_length")),
        (200, {"type": "message", "content": [], "stop_reason": "model_context_window_exceeded"}),
    ],
    ReplyKind.ANSWER: [
        (200, chat("Error 429: rate limit, daily quota exceeded")),
        (200, chat("")),
        (200, chat("8", None)),
        (200, chat("8") | {"error": None}),
        (200, {"choices": [chat("8")["choices"][0] | {"content_filter_results": error("Not filtered.")}]}),
        (200, "\ufeff" + json.dumps(chat("8"))),
        (200, stream(delta("8", "stop")).rstrip()),
        (200, stream(delta("8", "stop")).replace("\n", "\r\n")),
        (200, 'data: {"choices":\ndata: [{"delta":{"content":"8"},"finish_reason":"stop"}]}\n\n'),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "body"),
    [(kind, *reply) for kind, replies in FAILURES.items() for reply in replies],
    ids=lambda value: str(value)[:50],
)
def test_meaning_decides(kind, status, body):
    assert read(body, status).kind is kind


def test_an_echo_of_the_prompt_decides_nothing():
    prompt = "Why is my daily quota exceeded?\nAnd what is a context window?"
    asked = Request("m", "/chat/completions", {"messages": [{"role": "user", "content": prompt}]}, 9)
    for echo in (prompt, json.dumps(prompt)):
        assert read(error(f"Cannot serve {echo} now"), 429, request=asked).kind is ReplyKind.THROTTLED
        assert read(error(f"Crashed on {echo}"), 500, request=asked).kind is ReplyKind.SERVER_ERROR


def test_a_long_wait_or_an_empty_daily_bucket_is_a_quota():
    reply = read("", 429, {"Retry-After": "43200"})
    assert (reply.kind, reply.wait_s) == (ReplyKind.QUOTA, 43200)
    daily = {"x-ratelimit-remaining-requests-day": "0", "x-ratelimit-reset-requests-day": "300.5"}
    reply = read("", 429, daily)
    assert (reply.kind, reply.quota_period, reply.wait_s) == (ReplyKind.QUOTA, "day", 300.5)


def test_a_limit_of_zero_is_filler_where_no_window_is_named():
    reply = read("", 429, {"x-ratelimit-limit-tokens": "0", "x-ratelimit-remaining-tokens": "0"})
    assert (reply.kind, reply.allowances) == (ReplyKind.THROTTLED, ())


@pytest.mark.parametrize(
    ("text", "finish", "kind"),
    [
        ("", "OTHER", ReplyKind.SERVER_ERROR),
        ("<think>hm</think>", "new_reason", ReplyKind.SERVER_ERROR),
        (None, "tool_calls", ReplyKind.SERVER_ERROR),
        ("", "SPII", ReplyKind.REJECTED),
        (None, "MALFORMED_FUNCTION_CALL", ReplyKind.REJECTED),
        ("Searching.", "pause_turn", ReplyKind.REJECTED),
    ],
)
def test_a_reply_that_did_not_end_naturally_is_never_graded(text, finish, kind):
    reply = read(chat(text, finish))
    assert (reply.kind, finish in reply.message) == (kind, True)


@pytest.mark.parametrize(
    ("status", "error", "kind", "detail"),
    [
        (
            500,
            {"message": "Context size has been exceeded.", "type": "server_error"},
            "server_error",
            "crowded",
        ),
        (400, "Context size has been exceeded.", "server_error", "crowded"),
        (
            500,
            {"message": "Context size has been exceeded.", "type": "exceed_context_size_error"},
            "case_rejected",
            "size",
        ),
        (400, {"message": "Content Exists Risk", "type": "invalid_request_error"}, "case_rejected", ""),
        (429, "You have used up your daily free allocation of 10,000 neurons", "quota", "day"),
        (
            429,
            "Request too large on output tokens per minute (OTPM): Limit 1000, Used 300, Requested 920.",
            "throttled",
            "",
        ),
        (400, "property 'max_completion_tokens' is unsupported", "misconfigured", "cap"),
    ],
)
def test_refusals_that_read_like_another_kind(status, error, kind, detail):
    reply = classify(status, {}, json.dumps({"error": error}).encode(), 0)
    assert (reply.kind, reply.quota_period or reply.cause, reply.allowances) == (kind, detail, ())


@pytest.mark.parametrize(
    ("finish", "kind"),
    [
        ("schema_enforcement_failed", "case_rejected"),
        ("MODEL_ARMOR", "case_rejected"),
        ("CONTINUATION", "truncated"),
        ("PUP_LIMITED_DISABLED", "misconfigured"),
    ],
)
def test_finish_reasons_that_official_sdks_list(finish, kind):
    body = {"choices": [{"message": {"content": "8"}, "finish_reason": finish}]}
    assert classify(200, {}, json.dumps(body).encode(), 0).kind == kind
