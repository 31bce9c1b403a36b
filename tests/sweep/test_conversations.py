"""History, scripted turns, tools and images, through the engine and over HTTP."""

import asyncio
import base64
import csv
import io
import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from engine import answer, failure, files, records, reply, sweep, work
from gateway import Gateway
from twoclocks.cases.source import CaseSource, cases_from_rows
from twoclocks.errors import BadInput
from twoclocks.ledger.store import open_store
from twoclocks.results.audit import audit
from twoclocks.settings.yamlfile import read_yaml
from twoclocks.sweep.feasibility import assess
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.promptfiles import with_prompt_files
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.submitted import copied_sweep, store_sweep

ASKED = {"role": "user", "content": "Weather in Oslo?"}
SAID = {"role": "assistant", "content": "Cold."}
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
CALLED = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "call00001", "type": "function", "function": FUNCTION}],
}
RESULT = {"role": "tool", "content": "-3", "tool_call_id": "call00001"}
USE = {"type": "tool_use", "id": "call00001", "name": "weather", "input": {"city": "Oslo"}}
AS_ANTHROPIC = [
    ASKED,
    {"role": "assistant", "content": [USE]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call00001", "content": "-3"}]},
]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "number", "default": 1.5}},
}


@pytest.fixture
def endpoint(start_witness):
    """It answers with the number of messages that it was sent."""
    return start_witness(Gateway(refuses=lambda request: answer(str(len(request.body["messages"])))))


def sent(endpoint):
    return [one.body for one in endpoint.requests if "single word" not in str(one.body["messages"])]


def plan_in(folder, endpoint, cases, **settings):
    defaults = {"name": "s", "cases": cases, "endpoint": endpoint.url, "variants": {"a": "a"}}
    return make_plan(SweepSpec.model_validate(with_prompt_files(defaults | settings, folder)), folder)


def jsonl(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path.name


def png(colour):
    Image.new("RGB", (40, 30), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def images_in(body):
    parts = body["messages"][-1]["content"]
    data = [
        p["source"]["data"] if "source" in p else p["image_url"]["url"].partition(",")[2] for p in parts[:-1]
    ]
    return list(map(base64.b64decode, data))


def history_of(cell):
    return list(cases_from_rows([{"input": "q", "h": cell}], CaseSource(file="rows", history="h"))[0].history)


@pytest.mark.parametrize(
    "cell",
    [
        [ASKED, SAID],
        json.dumps({"messages": [ASKED, SAID]}),
        str([ASKED, SAID]),
        [{"from": "human", "value": "Weather in Oslo?"}, {"from": "gpt", "value": "Cold."}],
        [["Weather in Oslo?", "Cold."]],
        [["human", "Weather in Oslo?"], ["ai", "Cold."]],
        [{"user": "Weather in Oslo?", "assistant": "Cold."}],
        [{"type": "human", "data": {"content": "Weather in Oslo?"}}, {"type": "ai", "content": "Cold."}],
    ],
)
def test_a_history_is_read_as_people_store_it(cell):
    assert history_of(cell) == [ASKED, SAID]


@pytest.mark.parametrize(
    "rest",
    [
        [CALLED, RESULT],
        AS_ANTHROPIC[1:],
        [{"from": "function_call", "value": json.dumps(FUNCTION)}, {"from": "observation", "value": "-3"}],
        [{"role": "assistant", "function_call": FUNCTION}, {"role": "function", "content": -3}],
        [{"type": "function_call", **FUNCTION}, {"type": "function_call_output", "output": "-3"}],
    ],
)
def test_a_history_keeps_its_tool_calls(rest):
    assert history_of([ASKED, *rest]) == [ASKED, CALLED, RESULT]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("User: hi", "not a list of messages"),
        (["hi", "hello"], "write each message as"),
        ([ASKED, CALLED], "no result after it"),
        ([ASKED, RESULT], "follows no call"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "`images`"),
    ],
)
def test_a_history_that_cannot_be_sent_is_refused(cell, message):
    with pytest.raises(BadInput, match=message):
        history_of(cell)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_history_and_tools_are_sent_in_each_dialect(tmp_path, endpoint, suffix):
    clock = {"name": "clock", "parameters": {"type": "object", "properties": {"zone": {"type": "string"}}}}
    radio = {"name": "radio", "parameters": {"type": "object", "properties": {"band": {"type": "string"}}}}
    rows = [
        {"input": "And Rome?", "past": [ASKED, SAID], "own": [clock], "expected": "none"},
        {"input": None, "past": [ASKED, CALLED, RESULT], "own": [radio], "expected": "none"},
        {"input": None, "past": [ASKED], "own": None, "expected": "weather"},
    ]
    if suffix == "csv":
        with open(tmp_path / "c.csv", "w", newline="") as file:
            cells = ([json.dumps(v) if isinstance(v, list) else v for v in row.values()] for row in rows)
            csv.writer(file).writerows([rows[0], *cells])
    else:
        pd.DataFrame(rows).to_parquet(tmp_path / "c.parquet")
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "weather", "input_schema": SCHEMA}]))
    other = {"model": "b", "endpoint": {"url": endpoint.url, "api": "anthropic"}}
    plan = plan_in(
        tmp_path,
        endpoint,
        {"file": f"c.{suffix}", "history": "past", "tools": "own"},
        variants={"a": "a", "b": other},
        system="Be brief.",
        tools={"file": "tools.json"},
        params={"tool_choice": "required"},
        scorer="tool_call",
    )
    assert [variant["passed"] for variant in sweep(plan)["variants"].values()] == [2, 2]
    openai, anthropic = (
        {b["tools"][-1].get("function", b["tools"][-1])["name"]: b for b in sent(endpoint) if b["model"] == m}
        for m in "ab"
    )
    system = {"role": "system", "content": "Be brief."}
    assert openai["clock"]["messages"] == [system, ASKED, SAID, {"role": "user", "content": "And Rome?"}]
    assert openai["radio"]["messages"] == [system, ASKED, CALLED, RESULT]
    assert openai["weather"]["messages"] == [system, ASKED]
    assert [tool["function"] for tool in openai["clock"]["tools"]] == [
        {"name": "weather", "parameters": SCHEMA},
        clock,
    ]
    assert anthropic["radio"]["messages"] == AS_ANTHROPIC
    assert anthropic["weather"]["tools"] == [{"name": "weather", "input_schema": SCHEMA}]
    assert anthropic["weather"]["tool_choice"] == {"type": "any"}


def test_tools_in_a_sweep_file_grade_the_calls_that_come_back(tmp_path, endpoint):
    message = {"role": "assistant", "content": "One moment.", "tool_calls": CALLED["tool_calls"]}
    endpoint.refuses = lambda _: reply(
        200, {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    )
    expected = {"default": "weather(city='Oslo', days=1.5)", "other": "weather(city='Rome')", "no": []}
    jsonl(
        tmp_path / "c.jsonl", [{"id": name, "input": name, "expected": one} for name, one in expected.items()]
    )
    (tmp_path / "s.yaml").write_text(
        f"name: s\ncases: c.jsonl\nendpoint: {endpoint.url}\nvariants: {{a: a}}\nscorer: tool_call\n"
        "tools:\n- name: weather\n"
        "  parameters: {properties: {city: {type: string}, days: {type: number, default: 1.50}}}\n"
    )
    file = read_yaml(tmp_path / "s.yaml")
    asyncio.run(store_sweep(open_store(), make_plan(file.validate(SweepSpec, file.data), tmp_path)))
    spec, cases = copied_sweep(open_store(), "s", "s")
    sweep(make_plan(spec, tmp_path, cases))
    assert sent(endpoint)[0]["tools"][0]["function"]["parameters"] == SCHEMA
    assert {row["case_id"]: (row["passed"], row["message"]) for row in records("terminal")} == {
        "default": (True, "as expected"),
        "other": (False, 'weather: `city` is "Oslo", not "Rome"'),
        "no": (False, "weather was not expected"),
    }


def test_scripted_turns_resume_in_mid_conversation_and_pay_once(tmp_path, endpoint):
    rows = [{"turns": [f"q{n}", *["and?"] * n], "expected": str(2 * n + 1)} for n in range(4)]
    cases = {"file": jsonl(tmp_path / "c.jsonl", rows), "turns": "turns"}
    plan, answers = plan_in(tmp_path, endpoint, cases), endpoint.refuses
    spent = failure(429, "limit on requests per day reached", retry_after="3600")
    endpoint.refuses = lambda request: spent if len(request.body["messages"]) == 7 else answers(request)
    run = asyncio.run(work(plan, concurrency=1))
    bought = len(sent(endpoint)) - 1
    assert bought >= 3
    assert [path.calls for path in assess(run).paths] == [10 - bought]
    assert {row["reason"] for row in records("deferred")} == {"quota"}

    endpoint.refuses = answers
    summary = sweep(plan, concurrency=1)
    assert (summary["variants"]["a"]["passed"], summary["variants"]["a"]["tokens"]) == (4, 100)
    assert len(sent(endpoint)) == 11
    longest = max(sent(endpoint), key=lambda body: len(body["messages"]))
    assert [message["content"] for message in longest["messages"]] == [
        "q3",
        "1",
        "and?",
        "3",
        "and?",
        "5",
        "and?",
    ]
    assert audit(files())["ok"]


def test_each_turn_has_its_own_attempts_and_our_cap_leaves_the_unit_in_doubt(tmp_path, endpoint):
    seen, answers = set(), endpoint.refuses

    def throttles_each_call_once(request):
        messages = request.body["messages"]
        if messages[0]["content"] == "long":
            return answer("5", finish="length")
        if "single word" in str(messages) or str(messages) in seen:
            return answers(request)
        seen.add(str(messages))
        return failure(429, "limit on requests per minute reached", retry_after_ms="1")

    endpoint.refuses = throttles_each_call_once
    cases = jsonl(tmp_path / "c.jsonl", [{"input": text, "expected": "5"} for text in ("short", "long")])
    plan = plan_in(tmp_path, endpoint, cases, turns=["{{ input }}", "Sure?", "Is {{ input }} right?"])
    variant = sweep(plan, max_attempts=2)["variants"]["a"]
    assert (variant["passed"], variant["cut_before_answer"]) == (1, 1)
    assert sent(endpoint)[-1]["messages"][-1]["content"] in ("Is short right?", "long")


def test_images_are_stored_once_keyed_by_content_and_reach_a_worker(tmp_path, endpoint):
    red, blue = png("red"), png("blue")
    for name, data in {"red.png": red, "moved.jpg": red, "blue.png": blue}.items():
        (tmp_path / name).write_bytes(data)

    def plan_for(*cells):
        rows = [{"input": "What is it?", "photo": cell, "expected": "1"} for cell in cells]
        return plan_in(tmp_path, endpoint, {"file": jsonl(tmp_path / "c.jsonl", rows), "images": "photo"})

    def keys(plan):
        return {unit.key for unit in plan.units}

    plan = plan_for("red.png", ["blue.png", "red.png"])
    inline = f"data:image/png;base64,{base64.b64encode(blue).decode()}"
    assert keys(plan_for([inline, "red.png"], "moved.jpg")) == keys(plan)
    assert keys(plan_for("blue.png")).isdisjoint(keys(plan))

    asyncio.run(store_sweep(open_store(), plan))
    for path in tmp_path.glob("*.png"):
        path.unlink()
    spec, cases = copied_sweep(open_store(), "s", "copy")
    assert sweep(make_plan(spec, Path("/"), cases))["variants"]["a"]["passed"] == 2
    assert sorted(map(images_in, sent(endpoint)), key=len) == [[red], [blue, red]]
    for name in ("s", "copy"):
        assert sorted(open_store().list(f"sweeps/{name}/_blobs").values()) == sorted(map(len, (red, blue)))


def test_parquet_cells_hold_images_as_bytes_or_as_hugging_face_does(tmp_path, endpoint):
    red, blue = png("red"), png("blue")
    row = {"raw": red, "image": {"bytes": blue, "path": "gone.png"}, "expected": "1"}
    pd.DataFrame([row, row | {"raw": None}]).to_parquet(tmp_path / "c.parquet")
    other = {"model": "b", "endpoint": {"url": endpoint.url, "api": "anthropic"}}
    cases = {"file": "c.parquet", "images": ["raw", "image"]}
    sweep(plan_in(tmp_path, endpoint, cases, prompt="Describe it.", variants={"a": "a", "b": other}))
    assert sorted(map(images_in, sent(endpoint)), key=len) == [[blue]] * 2 + [[red, blue]] * 2


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("notes.png", "notes.png is not a PNG"),
        ("gone.png", "no image at"),
        (".", "no image at"),
        ("data:text/plain;base64,aGk=", "not a PNG"),
    ],
)
def test_what_is_not_an_image_is_never_sent(tmp_path, endpoint, cell, message):
    (tmp_path / "notes.png").write_text("private notes")
    cases = {
        "file": jsonl(tmp_path / "c.jsonl", [{"input": "q", "photo": cell, "expected": "1"}]),
        "images": "photo",
    }
    with pytest.raises(BadInput, match=f"line 1: .*{message}"):
        plan_in(tmp_path, endpoint, cases)


def test_a_file_that_is_swapped_during_the_run_is_not_sent(tmp_path, endpoint):
    (tmp_path / "a.png").write_bytes(png("red"))
    cases = {
        "file": jsonl(tmp_path / "c.jsonl", [{"input": "q", "photo": "a.png", "expected": "1"}]),
        "images": "photo",
    }
    plan = plan_in(tmp_path, endpoint, cases)
    asyncio.run(store_sweep(open_store(), plan))
    (tmp_path / "a.png").write_text("private notes")
    assert "has changed" in sweep(plan)["deferrals"]["interrupted"]["message"]
    assert sent(endpoint) == []


def test_a_judge_sees_history_scripted_turns_and_the_images_that_it_needs(tmp_path, endpoint):
    answers = endpoint.refuses
    endpoint.refuses = lambda one: answer("GRADE: PASS") if one.body["model"] == "judge" else answers(one)
    (tmp_path / "a.png").write_bytes(png("red"))
    row = {"past": [ASKED, SAID], "photo": "a.png"}
    rows = [row | {"input": "open"}, row | {"input": "closed", "expected": "3"}]
    cases = {"file": jsonl(tmp_path / "c.jsonl", rows), "history": "past", "images": "photo"}
    judge = {"type": "judge", "model": "judge", "rubric": "Is it right?"}

    def judged(**settings):
        endpoint.requests.clear()
        summary = sweep(plan_in(tmp_path, endpoint, cases, scorer=judge, **settings))
        return summary, sorted(
            (b for b in sent(endpoint) if b["model"] == "judge"), key=lambda b: "closed" in str(b)
        )

    _, (open_ended, closed) = judged()
    assert images_in(open_ended) == [png("red")]
    assert "user: Weather in Oslo?\nassistant: Cold.\n\nclosed" in closed["messages"][0]["content"]
    summary, (_, closed) = judged(name="turns", turns=["{{ input }}", "Sure?"])
    assert "assistant: 3\nuser: Sure?\nassistant: 5" in closed["messages"][0]["content"]
    assert (summary["calls"], summary["judge_calls"]) == (4, 2)


def test_an_app_gets_an_image_as_its_path_or_its_data_and_runs_again_when_it_changes(tmp_path, endpoint):
    inline = f"data:image/png;base64,{base64.b64encode(png('blue')).decode()}"
    rows = [
        {"id": name, "input": "q", "photo": cell, "expected": cell}
        for name, cell in [("a", "a.png"), ("b", inline)]
    ]
    cases = {"file": jsonl(tmp_path / "c.jsonl", rows), "images": "photo"}
    app = {"command": [sys.executable, "-c", "import json; print(json.loads(input())['photo'])"]}
    for colour, answers in [("red", 2), ("green", 3)]:
        (tmp_path / "a.png").write_bytes(png(colour))
        plan = plan_in(tmp_path, endpoint, cases, variants={"app": app})
        assert (sweep(plan)["variants"]["app"]["passed"], len(records("terminal"))) == (2, answers)
