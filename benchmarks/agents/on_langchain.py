"""An agent on LangChain."""

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI


@tool
def look_up(step: int) -> str:
    """Look something up."""
    return "nothing yet"


model = ChatOpenAI(model="m").bind_tools([look_up])


def answer(case):
    turns = [HumanMessage(case["input"])]
    while (reply := model.invoke(turns)).tool_calls:
        turns += [reply, *map(look_up.invoke, reply.tool_calls)]
    return reply.content
