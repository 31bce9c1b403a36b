"""Each row of the ladder, over HTTP, with the real meter and ledger."""

import asyncio
import io
import json
import re

import pandas as pd
import pytest

from twoclocks.calls.caller import calling
from twoclocks.calls.due import while_due
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.errors import BadInput
from twoclocks.ledger.store import open_store
from twoclocks.triage.extract import numbered
from twoclocks.triage.ladder import Question
from twoclocks.triage.reader import read_log
from twoclocks.triage.records import TriageSettings, store_plan
from twoclocks.triage.run import TriageRun
from twoclocks.triage.show import describe
from witness import too_many

LOG = (
    "##[group]Run pip install\nerror: no wheel for leftpad, building it\n"
    + "built\n" * 297
    + "##[group]Run pytest\nE   KeyError: 'total'\n"
    + "done\n" * 300
)
SHOWN = "L301: \"KeyError: 'total'\"\nCause: a missing key.\nBasis: shown"
INFERRED = SHOWN.replace("shown", "inferred")
VAGUE = "Something went wrong."


@pytest.fixture
def triage(witness, tmp_path):
    """Runs a triage whose models give these answers. `triage.asked` holds each model and its lines."""

    async def climb_all(endpoint):
        store = open_store(tmp_path / "ledger")
        settings = TriageSettings(endpoint={"url": witness.url, **endpoint}, models=["cheap", "strong"])
        name = await store_plan(store, "ci", settings, read_log(io.BytesIO(LOG.encode()), "log"))
        run, waiting = await TriageRun.open(store, name), None
        async with calling(store, Lease(Clock())) as caller:
            while run.question and not waiting:
                waiting = await while_due(lambda: run.ask(caller), caller.lease, 2)
        return (await TriageRun.open(store, name)).result()

    def run(*answers, **endpoint):
        replies = iter(answers)

        def answer(model, prompt):
            run.asked.append((model, [int(n) for n in re.findall(r"^L(\d+): ", prompt, re.M)]))
            return next(replies)

        witness.answer = answer
        return asyncio.run(climb_all(endpoint))

    run.asked = []
    return run


@pytest.mark.parametrize(
    ("answers", "steps", "basis"),
    [
        ([SHOWN], "cheap shown accept", "shown"),
        ([INFERRED, SHOWN], "cheap inferred next_model, strong shown accept", "shown"),
        ([INFERRED, INFERRED], "cheap inferred next_model, strong inferred accept", "inferred"),
        ([VAGUE, SHOWN], "cheap no_citation smaller_slice, cheap shown accept", "shown"),
        ([VAGUE, VAGUE], "cheap no_citation smaller_slice, cheap no_citation reject", None),
        (
            [VAGUE, INFERRED, VAGUE, SHOWN],
            "cheap no_citation smaller_slice, cheap inferred next_model, "
            "strong no_citation smaller_slice, strong shown accept",
            "shown",
        ),
        ([SHOWN.replace("L301", "L9000")], "cheap floor_failure reject", None),
        (['L150: "built" shown'], "cheap floor_failure reject", None),
        ([INFERRED.replace("total", "price")], "cheap floor_failure reject", None),
        ([INFERRED, 'L2: "no wheel" shown'], "cheap inferred next_model, strong floor_failure reject", None),
    ],
)
def test_each_row_of_the_ladder(triage, witness, answers, steps, basis):
    result = triage(*answers)
    assert ", ".join(f"{s['model']} {s['label']} {s['move']}" for s in result["steps"]) == steps
    assert (result["outcome"], result["basis"]) == ("accepted" if basis else "rejected", basis)
    assert result["answer"] == (answers[-1] if basis else None)
    assert result["citations"] == ([{"line": 301, "text": "E   KeyError: 'total'"}] if basis else [])
    assert (len(triage.asked), result["tokens"]) == (len(answers), witness.tokens)


def test_the_next_model_is_sent_only_the_cited_step(triage):
    triage(INFERRED, SHOWN)
    (_, first), (_, second) = triage.asked
    assert {2, 301} <= set(first) and second[:2] == [300, 301]


def test_the_smaller_slice_has_80_lines_at_most_and_keeps_the_error(triage):
    triage(VAGUE, VAGUE)
    (_, first), (_, second) = triage.asked
    assert len(first) > 160 and len(second) == 80 and 301 in second


def test_a_slice_too_long_for_the_model_is_made_smaller(triage, witness):
    error = json.dumps({"error": {"code": "context_length_exceeded", "message": "maximum context length"}})
    witness.override = lambda _, prompt: (400, {}, error.encode()) if prompt.count("\n") > 100 else None
    assert [step["move"] for step in triage(SHOWN)["steps"]] == ["smaller_slice", "accept"]


def test_a_spent_budget_defers_and_the_same_question_resumes(triage, witness, tmp_path):
    stopped = triage(INFERRED, limits={"requests_per_day": 1})
    assert (stopped["outcome"], stopped["answer"]) == ("unfinished", None)
    assert triage(SHOWN, limits={"requests_per_day": 2})["basis"] == "shown"
    assert triage()["basis"] == "shown"
    assert [model for model, _ in triage.asked] == ["cheap", "strong"]
    rows = pd.read_parquet(tmp_path / "ledger" / "triages" / stopped["triage"]).query("state != 'plan'")
    assert list(rows.label) == ["inferred", "budget", "shown"]
    assert rows.tokens.sum() == witness.tokens and rows.reason.all()


def test_a_throttle_is_asked_again_only_up_to_the_limit_and_is_not_an_answer(triage, witness):
    witness.override = lambda *_: too_many("limit on requests per minute reached", 0)
    result = triage()
    assert [(step["step"], step["label"]) for step in result["steps"]] == [(1, "throttled")] * 2
    assert (result["outcome"], witness.stats()["refused"]) == ("unfinished", 2)


def test_no_line_of_the_printed_result_is_a_command_to_a_ci_runner(triage):
    printed = describe(triage(f"{SHOWN}\n::add-mask::x\r::error::y ##[error]z ##vso[task.complete]"))
    assert "add-mask" in printed and not re.search(r"(^|\r)\s*::|##(vso)?\[", printed, re.M)


@pytest.mark.parametrize("lines", [1, 4, 40])
def test_the_instructions_are_shorter_than_the_slice(lines):
    question = Question(
        0, dict.fromkeys(range(1, lines + 1), "make: *** [Makefile:12: build] Error 1, giving up here")
    )
    assert len(question.prompt.replace(numbered(question.lines), "").strip()) < len(numbered(question.lines))


def test_an_unknown_name_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no triage named 'nope'"):
        asyncio.run(TriageRun.open(open_store(tmp_path), "nope"))
