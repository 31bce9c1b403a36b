"""Scorers that read the question find it in whichever columns the prompts use."""

import json

import pytest

import twoclocks

CASE = {"input": "the cat", "lang": "French", "note": "unused"}


def sweep(cli, witness, tmp_path, case, **settings):
    (tmp_path / "cases.jsonl").write_text(json.dumps(case))
    settings |= {"name": "s", "cases": "cases.jsonl", "endpoint": witness.url, "variants": {"m": "m"}}
    (tmp_path / "s.yaml").write_text(json.dumps(settings))
    cli("sweep", "s.yaml")


@pytest.mark.parametrize(
    ("case", "prompt", "rubric", "shown"),
    [
        ({"question": "Why?", "note": "unused"}, "{{ question }}", "Right?", "question: Why?"),
        (CASE, "To {{ lang }}: {{ input }}", "Right?", "the cat\n\nlang: French"),
        (CASE, "To {{ lang }}: {{ input }}", "In {{ lang }}?", "the cat"),
        (
            CASE | {"expected": "le chat"},
            "To {{ lang }}: {{ input }}",
            "Right?",
            "the cat\n\nReference answers:\n- le chat",
        ),
    ],
)
def test_a_judge_with_no_reference_is_shown_what_was_asked(
    cli, witness, tmp_path, case, prompt, rubric, shown
):
    asked = []
    witness.answer = lambda model, text: asked.append(text) or "GRADE: PASS"
    sweep(
        cli, witness, tmp_path, case, prompt=prompt, scorer={"type": "judge", "model": "j", "rubric": rubric}
    )
    assert f"Question:\n{shown}\n\nAnswer:\n" in asked[-1]


def test_number_knows_a_question_in_any_column_and_scores_again_if_it_changes(cli, witness, tmp_path):
    witness.answer = lambda model, text: "He needs 45 minutes to run 5 miles."
    case = {"id": "a", "question": "How long do 5 miles take?", "expected": "45"}
    sweep(cli, witness, tmp_path, case, prompt="{{ question }}", scorer="number")
    assert list(twoclocks.read_units("s")["passed"]) == [True]
    sweep(cli, witness, tmp_path, case | {"input": "45 minutes"}, prompt="{{ question }}", scorer="number")
    assert list(twoclocks.read_units("s")["passed"]) == [False]
