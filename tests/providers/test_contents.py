"""What is read from an answer: its text, thinking, tool calls or ranking, whole or streamed."""

import json

import pytest

from provider_replies import chat, delta, read, stream
from twoclocks.providers.dialects import rerank_request
from twoclocks.providers.exchange import ReplyKind, Usage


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
