"""Agents on the OpenAI SDK. Nothing here knows of twoclocks."""

import json
import os

from openai import AsyncOpenAI, OpenAI

MODEL = os.environ.get("AGENT_MODEL", "m")
LOOK_UP = {
    "name": "look_up",
    "description": "Look something up.",
    "parameters": {"type": "object", "properties": {"step": {"type": "integer"}}},
}
TOOLS = [{"type": "function", "function": LOOK_UP}]
client, async_client = OpenAI(), AsyncOpenAI()


def after(message):
    """The model's turn, and what its tools give."""
    calls = [
        {
            "id": c.id,
            "type": "function",
            "function": {"name": c.function.name, "arguments": c.function.arguments},
        }
        for c in message.tool_calls
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "nothing yet"} for call in calls]
    return [{"role": "assistant", "content": message.content, "tool_calls": calls}, *results]


def plain(case):
    turns = [{"role": "user", "content": case["input"]}]
    while True:
        message = client.chat.completions.create(model=MODEL, messages=turns, tools=TOOLS).choices[0].message
        if not message.tool_calls:
            return message.content
        turns += after(message)


async def awaiting(case):
    turns = [{"role": "user", "content": case["input"]}]
    while True:
        reply = await async_client.chat.completions.create(model=MODEL, messages=turns, tools=TOOLS)
        if not (message := reply.choices[0].message).tool_calls:
            return message.content
        turns += after(message)


def streaming(case):
    turns = [{"role": "user", "content": case["input"]}]
    while True:
        stream = client.chat.completions.create(model=MODEL, messages=turns, tools=TOOLS, stream=True)
        first, *_ = [chunk.choices[0].delta for chunk in stream]
        if not first.tool_calls:
            return first.content
        turns += after(first)


def responding(case):
    vector = client.embeddings.create(model="embedder", input=case["input"]).data[0].embedding
    items = [{"role": "user", "content": f"{case['input']} {json.dumps(vector)}"}]
    while True:
        reply = client.responses.create(model=MODEL, input=items, tools=[{"type": "function", **LOOK_UP}])
        if reply.output_text:
            return reply.output_text
        items += [
            *reply.output,
            {"type": "function_call_output", "call_id": reply.output[0].call_id, "output": "no"},
        ]
