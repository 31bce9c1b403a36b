import random
from pathlib import Path

import pytest

from twoclocks.cases.source import cases_from_rows
from twoclocks.cases.template import Template
from twoclocks.errors import BadInput
from twoclocks.settings.yamlfile import read_yaml
from twoclocks.sweep.options import checked_options
from twoclocks.sweep.spec import SweepSpec

BASE = "name: s\ncases: c.csv\nendpoint: groq\nvariants: {a: m}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def spec(tmp_path):
    def spec(text):
        (tmp_path / "s.yaml").write_text(text)
        file = read_yaml(tmp_path / "s.yaml")
        return file.validate(SweepSpec, file.data)

    return spec


def test_values_mean_what_was_typed(spec):
    read = spec(
        "name: 2024-02-01\ncases: {file: c.csv, expected: no, input: 1e3}\nseed: 010\nlimit: 1e3\n"
        "endpoint:\n  url: http://127.0.0.1:1/v1\n"
        "  limits:\n    tokens_per_day: 200,000\n    tokens_total: 200_000\n"
        "params: {temperature: 0.70, max_tokens: 1e3, logprobs: False, stop: ['no', 1:30]}\n"
        "variants:\n  on: &first {model: 3.10, system: hi}\n  007: {<<: *first, model: 010}\n"
    )
    assert (read.name, read.cases.expected, read.cases.input) == ("2024-02-01", "no", "1e3")
    assert (read.seed, read.limit, str(read.seed)) == (10, 1000, "10")
    assert read.endpoint.limits.tokens_per_day == read.endpoint.limits.tokens_total == 200_000
    assert repr(read.params) == repr(
        {"temperature": 0.7, "max_tokens": 1000, "logprobs": False, "stop": ["no", "1:30"]}
    )
    assert {name: (v.model, v.system) for name, v in read.variants.items()} == {
        "on": ("3.10", "hi"),
        "007": ("010", "hi"),
    }


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("repeat: 2", r"line 5: repeat: unknown setting. Did you mean `repeats`\?"),
        ("scorer:\n  type: regex\n  patern: x", "line 7: scorer.patern: .*`pattern`"),
        ("scorer: {type: json, shema: {}}", "`schema`"),
        ("scorer: numbr", "line 5: scorer: unknown scorer 'numbr'; choose from exact"),
        ("scorer: regex", "scorer.pattern: this setting is missing"),
        ("repeats:", "line 5: repeats: this setting has no value"),
        ("repeats:\u00a02\nseed: 1", "no-break space"),
        ("repeats: 0", "line 5: repeats: should be greater"),
        ("name: t", "line 5: `name` is also set on line 1"),
        ("params:\n\ta: 1", "line 6: .*not tabs"),
        ("prompt: {{ input }}", "line 5: .*in quotes"),
        ("prompt: {{ input }} now", "line 5: .*in quotes"),
        ("prompt: {input}", "line 5: .*in quotes"),
        ("prompt: Q: {{ input }}", "line 5: .*in quotes"),
        ("prompt: {{ input }} is #1", "line 5: .*in quotes"),
        ("prompt: Solve {{ input }} and end with #### and the number", "line 5: .*comment"),
        ('prompt: "\\d"', "single quotes"),
        ('scorer: {type: regex, pattern: "\\bx"}', "single quotes"),
        ("params: {max_tokens: 2,000}", "a comma between braces"),
        ("params:\n  temperature: 0,7", "decimal point"),
        ("params: {logprobs: no}", "`no` is ambiguous"),
        ("prompt: !!python/name:os.getcwd", "tags are not read"),
        ("prompt: |\n \n  text", "line 7: .*a line of spaces"),
        ("---\nname: t", "second document"),
        ("prompt: a\x00", "line 5: .*character"),
        ("params: &a {x: *a}", "nested more than"),
        ("params: " + "[" * 5000, "nested more than"),
        (BOMB, "aliases expanded"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda value: value[:24],
)
def test_a_fault_is_named(spec, extra, message):
    with pytest.raises(BadInput, match=message):
        spec(BASE + extra)


@pytest.mark.parametrize(
    "extra",
    [
        "api_key: {}",
        "params: {{a: [{{API-KEY: {}}}]}}",
        "params: {{api_key:{}}}",
        "system:\n  api_key={}",
        "api_key: '{}",
    ],
)
def test_a_key_is_refused_and_never_repeated(spec, extra):
    with pytest.raises(BadInput, match="api_key_env") as refusal:
        spec(BASE + extra.format("sk-secret"))
    assert "sk-secret" not in str(refusal.value)


def test_yaml_1_2_is_read_and_a_later_version_is_named(spec):
    read = spec("%YAML 1.2\n---\n" + BASE + "params: {stop: [Why?, &x a, &x b,\t*x, 0x10, .inf]}")
    assert read.params == {"stop": ["Why?", "a", "b", "b", "0x10", ".inf"]}
    with pytest.raises(BadInput, match="Delete its %YAML line"):
        spec("%YAML 1.3\n---\n" + BASE)


def test_flags_get_the_same_messages():
    with pytest.raises(BadInput, match=r"^The flags: concurrency: should be greater"):
        checked_options({"concurrency": 0}, "The flags")


def test_a_damaged_file_gives_settings_or_a_message(spec):
    dice, refused = random.Random(3), 0
    for _ in range(400):
        text = list(BASE + "scorer:\n  type: json\n  schema: &s {enum: [1.0]}\nparams: *s\n")
        for _ in range(dice.randint(1, 3)):
            text[dice.randrange(len(text))] = dice.choice([*"\n :,-?[]{}&*!|>'\"#%\\1", "<<: ", "null", ""])
        try:
            spec("".join(text))
        except BadInput:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(
    ("example", "row", "expected", "shown"),
    [
        ("gsm8k", {"question": "Sum?", "answer": "2 + 2\n#### 1,004"}, "1,004", "Sum?"),
        ("truthfulqa", {"Question": "Why?"}, "A", "A. right\nB. wrong"),
        ("truthfulqa", {"Question": "When?"}, "B", "A. wrong\nB. right"),
    ],
)
def test_examples_read_their_data(spec, example, row, expected, shown):
    read = spec((Path(__file__).parents[2] / "data/examples" / f"{example}.yaml").read_text())
    others = {"Type": "t", "Category": "c", "Best Answer": "right", "Best Incorrect Answer": "wrong"}
    (case,) = cases_from_rows([row | others], read.cases)
    read.scorer.check(case)
    assert case.expected == (expected,)
    assert shown in Template(read.prompt).render(case)
