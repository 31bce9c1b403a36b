"""An agent on pydantic-ai."""

from pydantic_ai import Agent

agent = Agent("openai:m")


@agent.tool_plain
def look_up(step: int) -> str:
    return "nothing yet"


async def answer(case):
    return (await agent.run(case["input"])).output
