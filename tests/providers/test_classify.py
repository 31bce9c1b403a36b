"""Replies are classed by meaning. Those here are made up, and their classes model-labelled."""

import json
import re
from pathlib import Path

import pytest

from twoclocks.providers.classify import classify
from twoclocks.providers.dialects import rerank_request
from twoclocks.providers.exchange import Allowance, ReplyKind, Request, Usage

NOW = 1_800_000_000.0
SAMPLES = {
    each["name"]: each for each in json.loads(Path(__file__).with_name("provider_replies.json").read_bytes())
}
KINDS = {"quota_exhausted": ReplyKind.QUOTA, "config_error": ReplyKind.MISCONFIGURED}


def sample(name):
    def timed(text):
        return re.sub(r"\{now_ms\+(\d+)\}", lambda found: str(int(NOW * 1000) + int(found[1])), text)

    each = SAMPLES[name]
    headers = {header: timed(value) for header, value in each["headers"].items()}
    return classify(each["status"], headers, timed(each["body"]).encode(), NOW)


def read(body, status=200, headers=None, request=None):
    text = body if isinstance(body, str) else json.dumps(body)
    return classify(status, headers or {}, text.encode(), NOW, request)


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def chat(content, finish="stop", **message):
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": finish}]}


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def delta(content, finish=None):
    return {"choices": [{"delta": {"content": content}, "finish_reason": finish}]}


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
    ("content", "text", "thinking"),
    [
        ("<think>maybe 6</think>8", "8", "maybe 6"),
        ("<think>perhaps 8", "", "perhaps 8"),
        ("maybe 6</think>\n\n8", "8", "maybe 6"),
        ("try ``` or 6</think>8", "8", "try ``` or 6"),
        ("\n<think>6</think>8\n<think>or 7", "8", "6\nor 7"),
        ("8 <think>or 6</think>", "8", "or 6"),
        ("<think>```6</think>8", "8", "```6"),
        ("[THINK]6[/THINK]8", "8", "6"),
        ("<thought>6</thought>8", "8", "6"),
        ([{"type": "thinking", "thinking": [{"text": "6"}]}, {"type": "text", "text": "8"}], "8", "6"),
    ],
)
def test_thinking_is_kept_apart(content, text, thinking):
    reply = read(chat(content))
    assert (reply.text, reply.thinking) == (text, thinking)


@pytest.mark.parametrize(
    "text",
    [
        "Use the <think> tag.",
        "It ends at `</think>`.",
        're.sub("<think>.*</think>", "", text)',
        "```xml\n<think>a</think>\n```",
        "  indented\n",
        "a\ud83e b\x00 c\u2028 d\x85",
    ],
    ids=ascii,
)
def test_an_answer_arrives_unchanged(text):
    assert read(chat(text)).text == text
    assert read(stream(*map(delta, text), delta("", "stop"))).text == text


def test_an_endless_stream_is_refused():
    assert "more than 200,000 events" in read("data:\n\n" * 200_001).message


def test_a_character_split_between_chunks_is_whole():
    assert read(stream(delta("\ud83e"), delta("\udd14", "stop"))).text == "\U0001f914"


def test_anthropic_stream():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": 1}
    reply = read(
        stream(
            {"type": "message_start", "message": {"type": "message", "content": [], "usage": usage}},
            {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "6?"}},
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "8"}},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
            {"type": "message_stop"},
        )
    )
    assert (reply.kind, reply.text, reply.thinking, reply.usage) == (
        ReplyKind.ANSWER,
        "8",
        "6?",
        Usage(105, 9, 114, cached=100),
    )


def test_usage():
    assert sample("gemini_stream_running_usage").usage == Usage(12, 2, 214)
    assert sample("groq_stream_think_tags").usage == Usage(18, 11, 29)
    assert sample("openrouter_reasoning_spent_cap").usage == Usage(30, 64, 94)
    assert sample("llama_cpp_stream_line_separator").usage == Usage(18, 8, 26)
    assert sample("anthropic_midstream_overload").usage is None
    for filler in (0, -1, None, True, float("nan"), 10**30):
        assert read(chat("8") | {"usage": {"prompt_tokens": filler, "total_tokens": filler}}).usage is None


def test_only_a_definite_refusal_releases_its_tokens():
    for name in ("openai_minute_tokens", "openai_bad_key", "vllm_overflow", "gemini_overloaded"):
        assert not sample(name).may_have_run
    for name in (
        "openrouter_midstream_throttle",
        "openrouter_200_whitespace_only",
        "groq_stream_stopped_early",
    ):
        assert sample(name).may_have_run
    assert read("upstream reset", 503).may_have_run


def test_allowances():
    assert sample("groq_stream_think_tags").allowances == (
        Allowance("requests", 1000, 0, 86400, 86400),
        Allowance("tokens", 8000, 7971, 0.217, 60),
    )
    assert sample("groq_minute_tokens").allowances == (
        Allowance("requests", 1000, 900, 8640, 86400),
        Allowance("tokens", 8000, 400, 57, 60),
    )
    assert sample("openai_minute_tokens").allowances[0] == Allowance("requests", 300, 299, 0.2, None)
    assert sample("openrouter_minute_limit").allowances == (Allowance("requests", 20, 0, 41, 60),)
    assert sample("gemini_minute_limit").allowances == (Allowance("requests", 5, None, None, 60),)
    assert sample("openai_daily_requests").allowances == (Allowance("requests", 50, 0, None, 86400),)
    assert sample("anthropic_throttle").allowances == (Allowance("tokens", 40000, 0, None, 60),)
    assert sample("azure_throttle").allowances == ()


def test_provider_timings():
    assert sample("openai_stream_with_usage").provider_timings_s == {"processing": 0.214}
    assert sample("llama_cpp_stream_line_separator").provider_timings_s == {
        "prompt": 0.0415,
        "completion": 0.16,
    }
    assert sample("groq_stream_think_tags").provider_timings_s["queue"] == 0.02
    assert read(chat("8") | {"time_info": {"total_time": 0.5}}).provider_timings_s == {"total": 0.5}


WEATHER = {"name": "weather", "arguments": {"city": "Évora"}}
AS_SENT = {"name": "weather", "arguments": '{"city": "Évora"}'}
HALVES = [{"name": "weather", "arguments": '{"city": '}, {"arguments": '"Évora"}'}]
TOOL_USE = {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Évora"}}
IN_PARTS = [{"type": "input_json_delta", "partial_json": half["arguments"]} for half in HALVES]


def pieces(*deltas):
    events = [{"choices": [{"delta": one}]} for one in deltas]
    return stream(*events, delta(None, "tool_calls"))


def block(index, start, *deltas):
    more = ({"type": "content_block_delta", "index": index, "delta": one} for one in deltas)
    return [{"type": "content_block_start", "index": index, "content_block": start}, *more]


@pytest.mark.parametrize(
    ("body", "text", "calls"),
    [
        (chat(None, "tool_calls", tool_calls=[{"id": "a", "function": AS_SENT}]), "", WEATHER),
        (chat("Looking.", "stop", tool_calls=[{"function": WEATHER}] * 2), "Looking.", [WEATHER] * 2),
        (chat(None, "function_call", function_call=AS_SENT), "", WEATHER),
        (
            chat(None, None, function_call={"name": "now", "arguments": ""}),
            "",
            {"name": "now", "arguments": {}},
        ),
        (chat(None, "tool_calls", function_call=HALVES[0]), "", HALVES[0]),
        (pieces(*({"function_call": half} for half in HALVES)), "", WEATHER),
        (
            pieces(*({"tool_calls": [{"index": at, "function": half}]} for half in HALVES for at in (0, 1))),
            "",
            [WEATHER] * 2,
        ),
        (
            pieces(*({"tool_calls": [{"index": 0, "id": at, "function": AS_SENT}]} for at in "ab")),
            "",
            [WEATHER] * 2,
        ),
        (
            {
                "type": "message",
                "content": [{"type": "text", "text": "Looking."}, TOOL_USE],
                "stop_reason": "tool_use",
            },
            "Looking.",
            WEATHER,
        ),
        (
            stream(
                *block(0, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Looking."}),
                *block(1, {"type": "server_tool_use", "name": "web_search", "input": {}}, *IN_PARTS),
                *block(2, TOOL_USE | {"input": {}}, *IN_PARTS),
                {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
            ),
            "Looking.",
            WEATHER,
        ),
    ],
)
def test_a_tool_call_is_the_output(body, text, calls):
    reply = read(body)
    before, _, last = reply.text.rpartition("\n\n")
    assert (reply.kind, before, json.loads(last)) == (ReplyKind.ANSWER, text, calls)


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


def test_both_rerank_shapes_give_indices_best_first():
    asked = rerank_request("m", "q", ["a", "b", "c"], "documents", {})
    scores = [(2, -3.5), (1, 4.0), (0, -3.0)]
    results = [{"index": index, "relevance_score": score} for index, score in scores]
    reply = read({"results": results, "usage": {"total_tokens": 30}}, request=asked)
    assert (reply.kind, reply.text, reply.usage.total) == (ReplyKind.ANSWER, "[1, 0, 2]", 30)
    assert read([{"index": at, "score": score} for at, score in scores], request=asked).text == "[1, 0, 2]"
    for broken in ([], results + results, [{"index": 0, "score": None}], [{"index": -1, "score": 1}]):
        assert read({"results": broken}, request=asked).kind is ReplyKind.SERVER_ERROR
    assert read(results).kind is ReplyKind.SERVER_ERROR, "a ranking is no answer to a chat call"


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
