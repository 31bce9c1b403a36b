"""A unit's calls: kept from any dialect without repeats or secrets, and read by scorers and people."""

import asyncio
import base64
import functools
import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from PIL import Image as PillowImage

import browser
import engine
import twoclocks
from engine import answer, failure, files, plan_of, records, reply
from gateway import Gateway
from twoclocks import masking
from twoclocks.cases.case import Case
from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.transcripts import pack
from twoclocks.report import page_calls
from twoclocks.report.files import write_reports
from twoclocks.scoring.base import Score
from twoclocks.scoring.masked import masked_score
from twoclocks.scoring.python import Python
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec
from twoclocks.transcript import Call, Message, Text, ToolCall, ToolResult, Transcript

chromium, page = browser.chromium, browser.page

SECRET = "hunter2-9f8e7d6c5b4a"
QUOTED = 'k9x7"q2z5w8'
SYSTEM = "Follow the policy. " * 200
PICTURE = b"\x89PNG not much of one"
DATA = base64.b64encode(PICTURE).decode()
HOSTILE = "</script><img src=x onerror=alert(1)>\x1b[2J"
APP = """
import json, os, sys, urllib.request
case = json.load(sys.stdin)["input"]
for path, body in json.load(open("requests.json")).get(case, []):
    key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), key))
print("a note", file=sys.stderr)
print("done")
sys.exit(case == "fails")
"""

LOOK = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"at": "sky"}'}}
USE = {"type": "tool_use", "id": "c1", "name": "look", "input": {"at": "sky"}}
ITEM = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": '{"at": "sky"}'}
SEEN = f"blue {SECRET} {HOSTILE}"


def chat(*turns, **more):
    return "/chat/completions", {"model": "m", "messages": list(turns), **more}


def two_calls(path, field, first, then, **more):
    return [(path, {"model": "m", field: turns, **more}) for turns in (first, first + then)]


def user(text, image):
    return {"role": "user", "content": [{"type": text, "text": "Colour?"}, image]}


URL = f"data:image/png;base64,{DATA}"
REQUESTS = {
    "chat": two_calls(
        "/chat/completions",
        "messages",
        [
            {"role": "system", "content": SYSTEM},
            user("text", {"type": "image_url", "image_url": {"url": URL}}),
        ],
        [
            {"role": "assistant", "tool_calls": [LOOK]},
            {"role": "tool", "tool_call_id": "c1", "content": SEEN},
        ],
        tools=[{"type": "function", "function": {"name": "look"}}],
    ),
    "anthropic": two_calls(
        "/messages",
        "messages",
        [
            user(
                "text",
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}},
            )
        ],
        [
            {"role": "assistant", "content": [USE]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": SEEN}]},
        ],
        system=SYSTEM,
        max_tokens=50,
        tools=[{"name": "look"}],
    ),
    "responses": two_calls(
        "/responses",
        "input",
        [user("input_text", {"type": "input_image", "image_url": URL})],
        [{"type": "reasoning"}, ITEM, {"type": "function_call_output", "call_id": "c1", "output": SEEN}],
        instructions=SYSTEM,
        tools=[{"type": "function", "name": "look"}],
    ),
    "odd": [
        ("/embeddings", {"model": "m", "input": ["one", [1, 2, 3]]}),
        chat(
            7, None, {"role": 3}, {"role": "user", "content": [{"type": ["x"]}, {"type": "image"}, "\ud83d"]}
        ),
        chat({"role": "assistant", "tool_calls": [5, {"function": {"arguments": "[NaN]"}}]}, tools="all"),
    ],
    "deep": [chat({"role": "assistant", "function_call": {"name": "f", "arguments": "[" * 700 + "]" * 700}})],
}
REQUESTS["fails"] = REQUESTS["chat"]


def respond(request):
    first, path = "sky" not in json.dumps(request.body), request.target.removeprefix("/v1")
    counts = {"model": "m", "usage": {"input_tokens": 9, "output_tokens": 1}}
    if path == "/embeddings":
        return reply(200, {"data": [{"embedding": [0.123456]}], **counts})
    if path == "/messages":
        content = [USE if first else {"type": "text", "text": "Blue."}]
        return reply(200, {"type": "message", "content": content, "stop_reason": "end_turn", **counts})
    if path == "/responses":
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Blue."}]}
        return reply(
            200, {"object": "response", "status": "completed", "output": [ITEM if first else said], **counts}
        )
    if request.body["model"] == "judge":
        return answer("GRADE: PASS")
    if first and "tools" in request.body:
        choice = {"message": {"role": "assistant", "tool_calls": [LOOK]}, "finish_reason": "tool_calls"}
        return reply(200, {"choices": [choice], **counts})
    return answer("Blue.", model="m")


@pytest.fixture(autouse=True)
def secrets():
    with mock.patch.dict(os.environ, DB_TOKEN=SECRET, QUOTED_TOKEN=QUOTED):
        masking.remember()
        yield
    masking.remember()


@pytest.fixture
def model(start_witness, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(APP)
    Path("requests.json").write_text(json.dumps(REQUESTS))
    return start_witness(Gateway(refuses=respond))


def on_a_thread(function, *args, **options):
    """Playwright holds this thread's event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *args, **options).result()


sweep = functools.partial(on_a_thread, engine.sweep)


def app_plan(model, cases, **settings):
    app = {
        "command": [sys.executable, "-S", "app.py"],
        "version": "1",
        "on_lost": "replay",
        "model": "m",
        "columns": ["input"],
    }
    rows = [{"id": case, "input": case, "expected": "done"} for case in cases]
    return plan_of(model.url, rows, variants={"app": app}, params={}, **settings)


def test_each_dialect_gives_the_same_calls_and_they_outlive_rescoring_and_reuse(model):
    assert sweep(app_plan(model, REQUESTS))["variants"]["app"]["passed"] == 5
    read = twoclocks.read_transcripts("s")
    [stored_system, image] = sorted(map(Blobs(files()).get, Blobs(files()).hashes()), key=len, reverse=True)
    assert (SYSTEM in stored_system.decode(), image) == (True, PICTURE)
    for case in ("chat", "anthropic", "responses", "fails"):
        transcript = read[case, "app", 0]
        system, question, picture, *rest = (part for message in transcript.messages for part in message.parts)
        assert (system, question, Blobs(files()).get(picture.blob)) == (
            Text(SYSTEM),
            Text("Colour?"),
            PICTURE,
        )
        result = ToolResult(f"blue [secret:DB_TOKEN] {HOSTILE}", "c1")
        assert rest == [ToolCall("look", {"at": "sky"}, "c1"), result, Text("Blue.")]
        facts = [(len(c.messages), len(c.tools), c.input_tokens, c.output_tokens) for c in transcript.calls]
        assert (facts, transcript.stderr) == ([(2, 1, 9, 1), (4, 1, 9, 1)], "a note")
    embedding, odd, _ = read["odd", "app", 0].calls
    assert ([m.text for m in embedding.messages], embedding.reply) == (["one", "[3 token numbers]"], None)
    assert [m.text for m in odd.messages] == ["7", "null", '{"role": 3}', '{"type": ["x"]}\n\ud83d']
    assert "nested too deeply" in read["deep", "app", 0].calls[0].error

    def looked(case, output, *, transcript):
        leaked = SECRET in transcript.as_text()
        return {
            "parts": {
                "looked": transcript.tool_calls[0].name == "look",
                "safe": Score(not leaked, SECRET[:9]),
            }
        }

    sent, scorer = len(model.requests), {"type": "python", "function": {"ref": looked, "version": "1"}}
    sweep(app_plan(model, ["chat"], scorer=scorer))
    sweep(app_plan(model, ["chat"], scorer=scorer, name="copy"), reuse="s")
    for name in ("s", "copy"):
        [again] = twoclocks.read_transcripts(name).values()
        assert list(again.calls) == list(read["chat", "app", 0].calls)
        assert twoclocks.read_units(name)["passed"].tolist() == [False]
        assert SECRET[:9] not in str(list(files(name).rows()))
    assert (len(model.requests), Blobs(files("copy")).hashes()) == (sent, Blobs(files()).hashes())


def test_show_and_the_report_give_the_calls_also_of_a_unit_with_no_answer(model, bare_cli, page, monkeypatch):
    sweep(app_plan(model, ["chat", "fails", "odd"]))
    spent = failure(402, "Insufficient credits.")
    model.refuses = lambda request: spent if "sky" in json.dumps(request.body) else respond(request)
    summary = sweep(app_plan(model, ["chat", "fails", "odd", "responses"]))
    shown = bare_cli("show", "s", "fails").out
    assert (shown.count(SYSTEM.strip()), shown.count('tool call: look({"at": "sky"})')) == (1, 1)
    assert "result of look: blue [secret:DB_TOKEN]" in shown and "call 2 · m · 9 tokens in, 1 out" in shown
    assert "stderr: a note" in shown and "\x1b" not in shown and "judge" not in shown
    [waiting] = bare_cli("show", "s", "responses", "--json").json["units"][0]["calls"]
    assert waiting["reply"]["parts"] == [
        {"type": "tool_call", "name": "look", "arguments": {"at": "sky"}, "id": "c1"}
    ]
    assert len(bare_cli("show", "s", "odd", "--json").json["units"][0]["calls"]) == 3

    def opened(case):
        write_reports(files(), summary, {"html": Path("report.html")})
        page.goto(Path("report.html").absolute().as_uri())
        view = page.locator(".case", has=page.locator(f"summary > strong:text-is('{case}')"))
        view.locator("summary").first.click()
        view.locator(".unit").wait_for()
        return view

    view = opened("chat")
    view.get_by_text("2 model calls, 1 tool call").click()
    assert "</script><img src=x onerror=alert(1)>" in view.locator(".call").last.inner_text()
    assert Path("report.html").read_text().count(SYSTEM) == 1
    assert "1 model call, 1 tool call" in opened("responses").inner_text()
    monkeypatch.setattr(page_calls, "PAGE_CALL_CHARACTERS", 1)
    assert "2 model calls" in opened("fails").inner_text()
    assert "twoclocks show s CASE" in opened("chat").inner_text()


def test_a_judge_is_shown_the_conversation_only_if_asked_and_never_a_secret(model):
    for asked in (False, True):
        scorer = {"type": "judge", "model": "judge", "transcript": asked}
        assert sweep(app_plan(model, ["chat"], scorer=scorer))["variants"]["app"]["passed"] == 1
        prompt = model.requests[-1].body["messages"][0]["content"]
        assert ('\nassistant [tool call]: look({"at": "sky"})' in prompt, "[secret:DB_TOKEN]" in prompt) == (
            asked,
            asked,
        )
    sweep(app_plan(model, ["silent"], scorer=scorer, name="c"))
    assert "no model call" in records("terminal", "c")[0]["message"]


def test_a_python_scorer_takes_a_structured_output_as_a_value_and_gives_named_results():
    def graded(function, output="a", **more):
        scorer = Python(function={"ref": function, "version": "1"}, threshold=0.5)
        scorer.load(Path.cwd())
        return on_a_thread(asyncio.run, masked_score(scorer, Case("q", {}), Transcript(output, **more), None))

    def returning(result):
        return graded(lambda case, output: result)

    assert graded(
        lambda case, output: output == {"k": [QUOTED]}, '{"k": ["[secret:QUOTED_TOKEN]"]}', structured=True
    ).passed
    assert graded(lambda case, transcript: transcript == "[1]", "[1]").passed

    parts = {
        "a": True,
        "b": 0.25,
        "c": Score(True, f"has {QUOTED}"),
        "d": None,
        "e": Score.not_applicable("no"),
    }
    score = returning({"parts": parts, "note": 1})
    assert (score.passed, score.why, score.details) == (False, "failed: b", {"note": 1})
    assert {name: part.passed for name, part in score.parts.items()} == {"a": True, "b": False, "c": True}
    assert (score.parts["b"].value, score.parts["c"].why) == (0.25, "has [secret:QUOTED_TOKEN]")
    assert returning({"passed": True, "parts": parts}).passed
    assert returning(Score(True, "own", parts={"a": Score(False, "no")})).parts == {"a": Score(False, "no")}
    assert returning({"passed": True, "parts": [1]}).details == {"parts": [1]}
    assert not returning({"parts": {"a": None}}).applies
    for wrong, said in (
        ({"a": True}, "For several"),
        ({"parts": {"a": "yes"}}, "part 'a'"),
        ({"parts": {1: True}}, "part 1"),
    ):
        with pytest.raises((TypeError, ValueError), match=said):
            returning(wrong)


def test_a_models_plain_call_is_not_stored_but_built_on_reading(model):
    seen = []

    def keep(case, output, transcript):
        seen.append(list(transcript.calls))
        return True

    variants = {"plain": {"model": "m", "system": f"Key {SECRET}"}}
    variants["tools"] = {
        "model": "m",
        "params": {"tools": [{"type": "function", "function": {"name": "look"}}]},
    }
    for version in "12":
        scorer = {"type": "python", "function": {"ref": keep, "version": version}}
        sweep(plan_of(model.url, [{"id": "q", "input": "Colour?"}], variants=variants, scorer=scorer))
    assert len(seen) == 4 and all(seen.count(calls) == 2 for calls in seen)
    assert {row["variant"] for row in records("terminal") if row["transcript"]} == {"tools"}
    read = twoclocks.read_transcripts("s", case_id="q")
    assert read["q", "plain", 0].as_text() == "system: Key [secret:DB_TOKEN]\nuser: Colour?\nassistant: Blue."
    assert read["q", "plain", 0].calls[0].input_tokens == 9
    assert read["q", "tools", 0].tool_calls == [ToolCall("look", {"at": "sky"}, "c1")]


def test_a_rebuilt_call_has_the_history_tools_and_images_of_its_case(model):
    PillowImage.new("RGB", (4, 4)).save("dot.png")
    row = {"input": "And the sky?", "expected": "Blue.", "photo": "dot.png", "offered": [{"name": "look"}]}
    row["earlier"] = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    Path("cases.jsonl").write_text(json.dumps(row))
    cases = {"file": "cases.jsonl", "history": "earlier", "images": "photo", "tools": "offered"}
    variants = {"once": "m", "twice": {"model": "m", "turns": ["{{ input }}", "Sure?"]}}
    spec = SweepSpec.model_validate(
        {"name": "s", "cases": cases, "endpoint": model.url, "variants": variants}
    )
    sweep(make_plan(spec, Path.cwd()))
    read = {
        variant: transcript.calls for (_, variant, _), transcript in twoclocks.read_transcripts("s").items()
    }
    [rebuilt], [stored, _] = read["once"], read["twice"]
    assert (rebuilt.conversation, rebuilt.tools) == (stored.conversation, stored.tools)
    assert ([m.text for m in rebuilt.messages], len(rebuilt.tools)) == (["Hi", "Hello", "And the sky?"], 1)


def said(role, text):
    return Message(role, (Text(text),))


HABITS = {
    "whole history": lambda turns, step: [said("system", SYSTEM), *turns],
    "time stamp": lambda turns, step: [said("system", f"It is {step}. {SYSTEM}"), *turns],
    "window": lambda turns, step: [said("system", SYSTEM), *turns[-41:]],
    "scratchpad": lambda turns, step: [said("user", SYSTEM + "\n".join(turn.text for turn in turns))],
}


@pytest.mark.parametrize("habit", HABITS)
def test_storage_grows_with_the_length_of_interleaved_conversations(habit):
    rng, calls, conversations = random.Random(0), [], [[], [], []]
    for step in range(240):
        turns = rng.choice(conversations)
        turns.append(said("user", rng.choice(["go on", rng.randbytes(60).hex()])))
        sent, answered = tuple(HABITS[habit](turns, step)), said("assistant", rng.randbytes(60).hex())
        calls.append(Call("m", sent, answered, tools=({"name": "look", "description": SYSTEM},)))
        turns.append(answered)
    half, whole = pack(calls[:120], {}), pack(calls, {})
    assert list(whole) == calls
    assert len(whole.column) < min(2.2 * len(half.column), 240 * 900) and len(whole.blobs) <= 2
    if habit != "scratchpad":
        told = [message for message in Transcript("", calls=whole).messages if message.role != "system"]
        assert len(told) == 480
