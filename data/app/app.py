"""A small app that sends each support ticket to a team. Put your own in its place."""

import json
import os
import urllib.request

TEAMS = ("billing", "shipping", "technical")


def ask(question: str) -> str:
    """One chat call. An SDK's client, such as `OpenAI()`, reads these two variables by itself."""
    system = f"Name the team for this ticket, in one word: {', '.join(TEAMS)}."
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        data=json.dumps({"model": "small", "messages": messages}).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as reply:
        return str(json.load(reply)["choices"][0]["message"]["content"])


def answer(case: dict[str, str]) -> str:
    """twoclocks calls this with each case's columns, less the expected value."""
    said = ask(case["input"]).lower()
    return next((team for team in TEAMS if team in said), "unknown")
