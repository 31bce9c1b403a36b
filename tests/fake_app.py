"""An app that calls a model through the gateway, over real HTTP, and needs no process of its own."""

import asyncio
import json
from dataclasses import replace

import aiohttp

from engine import plan_of
from twoclocks.transcript import Transcript
from twoclocks.variants.base import App

TOOLS = [{"type": "function", "function": {"name": "look"}}]


class Refused(Exception):
    pass


class Client:
    """What an SDK does with the variables that it is given."""

    def __init__(self, session, environment):
        self.session, self.environment = session, environment

    async def post(self, path, body, key=None, timeout=None, **headers):
        url, key = self.environment["OPENAI_BASE_URL"] + path, key or self.environment["OPENAI_API_KEY"]
        headers |= {"authorization": f"Bearer {key}"}
        async with asyncio.timeout(timeout), self.session.post(url, json=body, headers=headers) as response:
            text = await response.text()
            if response.status != 200:
                raise Refused(response.status, text)
            return text if body.get("stream") else json.loads(text)

    async def say(self, prompt, timeout=None, **more):
        body = {"model": "own", "messages": [{"role": "user", "content": prompt}], **more}
        return (await self.post("/chat/completions", body, timeout=timeout))["choices"][0]["message"][
            "content"
        ]


async def agent(client, question, system="Be brief."):
    """Four calls, each of which holds the random ids of the replies before it."""
    turns = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    while True:
        reply = await client.post("/chat/completions", {"model": "own", "messages": turns, "tools": TOOLS})
        turns.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        turns.append({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "seen"})


async def forgiving(client, question):
    try:
        return await agent(client, question)
    except Refused:
        return "Sorry, try again later."


class Program(App):
    """Runs a coroutine in place of the sweep's command, which saves starting a process for each unit."""

    def __init__(self, program, settings):
        self.program, self.timeout_s, self.on_lost = program, settings.timeout, settings.on_lost

    def asked(self, case):
        raise AssertionError("the plan has its keys from the command")

    async def answer(self, case, repeat, calls):
        with calls.admit(access := calls.new_access()):
            async with aiohttp.ClientSession() as session:
                client = Client(session, access.environment if access else {})
                return Transcript(str(await self.program(client, case.fields["input"])))

    async def undo(self, case):
        raise AssertionError("it is run again or held")


def app_plan(endpoint, program=agent, cases=4, sweep_settings=None, **variant):
    variants = {"app": {"command": ["true"], "on_lost": "replay", **variant}}
    settings = {"variants": variants, "params": {}, "scorer": "number", **(sweep_settings or {})}
    plan = plan_of(endpoint, cases, **settings)
    return replace(plan, variants=plan.variants | {"app": Program(program, plan.spec.variants["app"])})
