"""A witness for agents. It speaks OpenAI's chat, Responses and embeddings and Anthropic's Messages, streamed or not.

Offered a tool, its model calls that `steps` times and then answers the sum in the conversation. Every id is random,
so an agent repeats its requests only if it is given the very same replies again.
"""

import argparse
import asyncio
import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from witness import Reply, Witness

TOOL_RESULTS = ('"role": "tool"', '"type": "tool_result"', '"type": "function_call_output"')
CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass
class AgentWitness(Witness):
    """`refuse(body)` may give a reply of its own. A reply waits for as long as `holds(its number from 1)`."""

    steps: int = 3
    output_tokens: int = 7
    refuse: Callable[[dict], Reply | None] | None = None
    holds: Callable[[int], bool] | None = None
    bodies: list[dict] = field(default_factory=list)
    paid: Counter = field(default_factory=Counter)

    def stats(self) -> dict[str, float]:
        served = self.paid.total()
        return {"served": served, "repeats": served - len(self.paid), "tokens": self.tokens}

    def reset(self) -> None:
        super().reset()
        self.paid.clear()

    async def _route(self, path: str, content: bytes) -> Reply:
        dialect = DIALECTS.get(path.partition("?")[0].rpartition("/")[2])
        if not dialect:
            return await super()._route(path, content)
        self.bodies.append(body := json.loads(content))
        if refusal := self.refuse and self.refuse(body):
            return refusal
        said = json.dumps(body.get("messages") or body["input"])
        cap = next((body[name] for name in CAPS if name in body), self.output_tokens)
        turn = Turn(body, len(said) // 4, 0 if dialect is embeddings else min(cap, self.output_tokens))
        turn.cut = cap < self.output_tokens
        if body.get("tools") and (step := sum(map(said.count, TOOL_RESULTS))) < self.steps:
            tool = body["tools"][0]
            turn.tool, turn.arguments = tool.get("function", tool)["name"], json.dumps({"step": step})
        else:
            turn.text = self.answer(body["model"], said)
        self.paid[body["model"], said] += 1
        self.tokens += turn.sent + turn.written
        number = self.paid.total()
        await asyncio.sleep(self.latency_s)
        while self.holds and self.holds(number):
            await asyncio.sleep(0.005)
        whole, events = dialect(turn)
        if not body.get("stream"):
            return 200, {}, json.dumps(whole).encode()
        named = "event: {type}\n" if dialect is not chat else ""
        text = "".join(f"{named.format_map(event)}data: {json.dumps(event)}\n\n" for event in events)
        return 200, {"content-type": "text/event-stream"}, (text + "data: [DONE]\n\n" * (not named)).encode()


@dataclass
class Turn:
    """What the model says to one request, and the tokens of both."""

    body: dict
    sent: int
    written: int
    text: str = ""
    tool: str = ""
    arguments: str = ""
    cut: bool = False
    id: str = field(default_factory=lambda: os.urandom(8).hex())


def chat(turn):
    base = {"id": turn.id, "created": 1, "model": turn.body["model"], "object": "chat.completion"}
    usage = {"prompt_tokens": turn.sent, "completion_tokens": turn.written}
    usage["total_tokens"] = turn.sent + turn.written
    message = {"role": "assistant", "content": turn.text or None}
    if turn.tool:
        function = {"name": turn.tool, "arguments": turn.arguments}
        message["tool_calls"] = [
            {"index": 0, "id": f"call_{turn.id}", "type": "function", "function": function}
        ]
    finish = "length" if turn.cut else "tool_calls" if turn.tool else "stop"
    whole = base | {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
    base["object"] = "chat.completion.chunk"
    events = [
        base | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        base | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]
    if (turn.body.get("stream_options") or {}).get("include_usage"):
        events.append(base | {"choices": [], "usage": usage})
    return whole, events


def responses(turn):
    part = {"type": "output_text", "text": turn.text, "annotations": []}
    item = {"type": "message", "role": "assistant", "content": [part]}
    if turn.tool:
        item = {"type": "function_call", "call_id": turn.id, "name": turn.tool, "arguments": turn.arguments}
    item |= {"id": f"item_{turn.id}", "status": "completed"}
    status = "incomplete" if turn.cut else "completed"
    usage = {
        "input_tokens": turn.sent,
        "output_tokens": turn.written,
        "total_tokens": turn.sent + turn.written,
    }
    whole = {"id": turn.id, "object": "response", "created_at": 1, "model": turn.body["model"], "error": None}
    begun = whole | {"status": "in_progress", "output": []}
    whole |= {"status": status, "output": [item], "usage": usage}
    whole["incomplete_details"] = {"reason": "max_output_tokens"} if turn.cut else None
    return whole, [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": f"response.{status}", "response": whole},
    ]


def messages(turn):
    block, delta = {"type": "text", "text": turn.text}, {"type": "text_delta", "text": turn.text}
    empty = block | {"text": ""}
    if turn.tool:
        empty = {"type": "tool_use", "id": f"toolu_{turn.id}", "name": turn.tool, "input": {}}
        block = empty | {"input": json.loads(turn.arguments)}
        delta = {"type": "input_json_delta", "partial_json": turn.arguments}
    stop = {"stop_reason": "max_tokens" if turn.cut else "tool_use" if turn.tool else "end_turn"}
    base = {"id": turn.id, "type": "message", "role": "assistant", "model": turn.body["model"]}
    usage = {"input_tokens": turn.sent, "output_tokens": turn.written}
    return base | stop | {"content": [block], "usage": usage}, [
        {"type": "message_start", "message": base | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": turn.written}},
        {"type": "message_stop"},
    ]


def embeddings(turn):
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, 0.5]}]
    usage = {"prompt_tokens": turn.sent, "total_tokens": turn.sent}
    return {"object": "list", "model": turn.body["model"], "data": data, "usage": usage}, []


DIALECTS = {"completions": chat, "responses": responses, "messages": messages, "embeddings": embeddings}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8901)
    parser.add_argument("--latency-ms", type=float, default=0)
    parser.add_argument("--steps", type=int, default=3, help="tool calls before each answer")
    args = parser.parse_args()
    asyncio.run(AgentWitness(args.latency_ms / 1000, port=args.port, steps=args.steps).serve())
