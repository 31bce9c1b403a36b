import pytest

from twoclocks.cases.case import Case
from twoclocks.cases.template import Template
from twoclocks.errors import BadInput

HOSTILE = "len is ${#xs} or {{n}}"
FIELDS = {"input": HOSTILE, "Best Answer": "é", "hint": None, "doc": {"items": ["<a>", None]}, "n": "3"}
CASE = Case("c1", FIELDS, ("4", "four"), where="c.csv, line 2")


@pytest.mark.parametrize(
    ("text", "rendered"),
    [
        ("{{ input }}", HOSTILE),
        ("Q: {{ input }}\n\n", f"Q: {HOSTILE}\n\n"),
        ("{{ id }} {{ expected }} {{ best_answer }}", "c1 4 é"),
        ("{{ doc }} {{ doc.items | tojson }}", '{"items": ["<a>", null]} ["<a>", null]'),
        ("{{ hint | default('-') }}{% if hint %}x{% endif %}{{ hint or '+' }}{{ hint is none }}", "-+true"),
        ("{{ 'x' if n == '4' }}{{ n | int * 2 }}", "6"),
        ("{% for i in range(2) %}{{ i }}{% endfor %}", "01"),
    ],
)
def test_rendering(text, rendered):
    assert Template(text).render(CASE) == rendered


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ question }}", "'question' is undefined. The columns are input, best_answer, hint"),
        *[
            (f"{{{{ {use} }}}}", "holds no value")
            for use in ("hint", "'a' ~ hint", "hint | upper", "doc.items | join")
        ],
        ("{{ doc.get('absent') }}", "no value"),
        ("{{ input.upper }}", "not text"),
        ("{{ input.__class__ }}", "unsafe"),
        ("{{ doc.clear() }}", "unsafe"),
        ("{{ lipsum() }}", "undefined"),
        ("{{ n * 2 }}{{ n * n }}", "a cell is text"),
        *[
            (f"{{{{ {use} }}}}", "more than")
            for use in ("n * 10**12", "n.zfill(10**12)", "n | center(10**12)")
        ],
        ("{{ 9 ** (9 ** 9) }}", "too large"),
        ("{% for i in range(99) %}{{ n * 1000000 }}{% endfor %}", "more than"),
    ],
)
def test_a_fault_names_the_case(text, message):
    with pytest.raises(BadInput, match=f"c.csv, line 2: .*{message}"):
        Template(text).render(CASE)


@pytest.mark.parametrize("text", ["{{ input", "{{ Best Answer }}", "{{ [1] | random }}", "{{" + "(" * 5000])
def test_a_broken_template_is_refused(text):
    with pytest.raises(BadInput, match="The system prompt"):
        Template(text, "system prompt")


def test_an_empty_input_is_never_sent_as_the_whole_prompt():
    with pytest.raises(BadInput, match="input is empty"):
        Template("{{ input }}").render(Case("a", {"input": " "}))


def test_variables_tell_a_prompt_that_ignores_its_case():
    assert not Template("Answer {input}").variables
    assert Template("{% set a = b %}{{ a }}{{ range(c) }}").variables == {"b", "c"}
