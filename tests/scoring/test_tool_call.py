"""The `tool_call` scorer."""

import asyncio

import pytest

from twoclocks.cases.source import cases_from_rows
from twoclocks.cost import Cost
from twoclocks.errors import BadInput
from twoclocks.scoring.tool_call import ToolCalls
from twoclocks.transcript import Call, Message, ToolCall, Transcript

TOOL = {"name": "f", "input_schema": {"type": "object", "properties": {"unit": {"default": "C"}}}}


def graded(expected, transcript, **settings):
    (case,), scorer = cases_from_rows([{"input": "q", "expected": expected}]), ToolCalls(**settings)
    scorer.check(case)
    return asyncio.run(scorer.grade(case, transcript, None))


def calling(*made, **more):
    calls = [Call("m", reply=Message("assistant", (ToolCall(*one),)), tools=(TOOL,)) for one in made]
    return Transcript("", cost=Cost(calls=len(calls) or 1), calls=calls or [Call("m")], **more)


def f(**arguments):
    return "f", arguments


@pytest.mark.parametrize(
    ("expected", "made", "settings", "passes"),
    [
        ("f", [f(x=1)], {}, True),
        ("f", [("f", '{"x": ')], {}, False),
        ("f()", [f(x=1)], {}, False),
        ("f()", [f(x=1)], {"extra_arguments": True}, True),
        ("f(x=5, on=true)", [f(on=True, x=5.0)], {}, True),
        ("f(x=1)", [f(x=True)], {}, False),
        ("f(x=0)", [f()], {}, False),
        ("f(x=5)", [f(x="5")], {}, False),
        ("f(x=9007199254740993)", [f(x=9007199254740992)], {}, False),
        ('{"name": "f", "arguments": {"x": 1.10}}', [f(x=1.1)], {}, True),
        ({"function": {"name": "f", "arguments": '{"x": [1, {"y": 2}]}'}}, [f(x=[1, {"y": 2.0}])], {}, True),
        ("f(x=[1, 2])", [f(x=[2, 1])], {}, False),
        ("f(x='Oslo')", [f(x="oslo")], {}, False),
        ("f(x='Zu\u0308rich')", [f(x="Zürich")], {}, True),
        ("f(x='Oslo')", [f(x="oslo")], {"ignore_case": True}, True),
        ("f()", [f(unit="C", x=None)], {}, True),
        ("f()", [f(unit="F")], {}, False),
        ("f(unit='C')", [f()], {}, True),
        ("f(unit='F')", [f()], {}, False),
        ("f(x={'$optional': 2})", [f()], {}, True),
        ("f(x={'$optional': 2})", [f(x=3)], {}, False),
        ("f(x={'$any_of': [1, 2]})", [f()], {}, False),
        ("[f(x={'$any_of': [1, 2]}), f(x=1)]", [f(x=1), f(x=2)], {}, True),
        ([{"name": "g"}, {"name": "f", "arguments": {}}], [f(), ("g", {})], {}, True),
        ("g, f", [f(), ("g", {})], {"ordered": True}, False),
        ("f, g", [f(), ("h", {}), ("g", {})], {"ordered": True, "extra_calls": True}, True),
        (["f", "f"], [f()], {}, False),
        ("f", [f(), f()], {}, False),
        ("f", [], {}, False),
        ("None", [], {}, True),
        ([], [], {}, True),
        ("[]", [f()], {"extra_calls": True}, False),
    ],
)
def test_calls_are_compared_by_name_and_arguments(expected, made, settings, passes):
    assert graded(expected, calling(*made), **settings).passed is passes


@pytest.mark.parametrize(
    "expected",
    [
        None,
        "call the weather tool",
        "f(1)",
        "f(x=open('a'))",
        '{"name": "f", "city": "Oslo"}',
        '{"name": "f", "arguments": "{x"}',
    ],
)
def test_an_expected_value_that_is_unclear_is_refused(expected):
    with pytest.raises(BadInput, match="row 1"):
        graded(expected, calling())


def test_calls_that_were_not_seen_are_not_taken_for_no_call():
    with pytest.raises(ValueError, match="no call to a model was recorded"):
        graded("none", Transcript("Done."))
    assert graded("none", Transcript("Done."), read="output").passed
    assert graded("f(x=1)", Transcript('Sure.\n\n{"name": "f", "arguments": {"x": 1}}')).passed
    assert not graded("none", calling(truncated=True)).found
