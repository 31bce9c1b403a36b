"""An agent on the Anthropic SDK, which streams."""

from anthropic import Anthropic

TOOLS = [{"name": "look_up", "input_schema": {"type": "object", "properties": {"step": {"type": "integer"}}}}]
client = Anthropic()


def answer(case):
    turns = [{"role": "user", "content": case["input"]}]
    while True:
        with client.messages.stream(model="m", max_tokens=300, messages=turns, tools=TOOLS) as stream:
            block = stream.get_final_message().content[0]
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": "nothing yet"}
        turns += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
