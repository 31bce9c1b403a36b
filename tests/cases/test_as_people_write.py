"""Files as people save and type them, from the file to the request that an endpoint receives."""

import json
import shlex
from dataclasses import dataclass, field

import numpy
import openpyxl
import pandas
import pytest

import twoclocks
from forks import Forks
from twoclocks import cli as command_line
from twoclocks.cases.case import Case
from twoclocks.cases.source import CaseSource, load_cases
from twoclocks.cases.template import Template
from twoclocks.errors import BadInput
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import existing_sweep
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.schedule import stored_sweep
from twoclocks.sweep.spec import SweepSpec
from witness import Witness

SQUAD = {"text": ["1802", "in 1802"], "answer_start": [22, 19]}
PAIR = {"header": ["input", "expected"]}


def said(role, content):
    return {"role": role, "content": content}


CHAT = [said("user", "I'm Al"), said("assistant", 'Hi, "Al"'), said("user", "Who am I?")]


@dataclass
class Recorder(Witness):
    sent: list = field(default_factory=list)

    async def _chat(self, request):
        self.sent.append(request["messages"])
        return await super()._chat(request)


@pytest.fixture(scope="module")
def run(tmp_path_factory, prefect_server):
    with Forks(tmp_path_factory.mktemp("files"), prefect_server) as forks:
        yield forks


@pytest.fixture
def load(tmp_path):
    def load(name, content=None, **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        cases = load_cases(CaseSource(file=name, **settings), tmp_path)
        return [(case.fields["input"], *case.expected) for case in cases]

    return load


@pytest.fixture
def plan(tmp_path):
    """The plan of one row, which pandas saves in the format of `name`."""

    def plan(row, name="c.csv", cases=None, **settings):
        frame, path = pandas.DataFrame([{"input": "q", "expected": "a"} | row]), tmp_path / name
        if name == "c.jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            (frame.to_csv if name == "c.csv" else frame.to_parquet)(path, index=False)
        written = {"name": "s", "endpoint": "http://127.0.0.1:1/v1", "variants": {"m": "m"}}
        spec = SweepSpec.model_validate(written | settings | {"cases": {"file": name, **(cases or {})}})
        return make_plan(spec, tmp_path)

    return plan


def body(plan):
    return plan.variants["m"].request(plan.units[0].case).body


def test_a_command_sends_what_was_meant_and_a_worker_would_too(run, start_witness):
    witness, folder = start_witness(Recorder(answer=lambda model, prompt: "Zoë")), run.folder
    rows = [[json.dumps(CHAT), "['Al', 'Zoë']"], ["Café, or tea?", "Zoë"]]
    pandas.DataFrame(rows).to_csv(folder / "chat.tsv", sep="\t", header=False, index=False, encoding="cp1252")
    (folder / "system.txt").write_text("Be brief.\r\n", "utf-16")
    words = ["twoclocks", "sweep", "chat.tsv", "--url", witness.url, "--model", "m", "--json"]
    words += ["--system", "file://system.txt"]
    for flag, value in {
        "--encoding": "windows-1252",
        "--header": "input,expected",
        "--expected-as": "list",
    }.items():
        assert flag in run(words, status=2).err and not witness.sent
        words += [flag, value]
    summary = json.loads(run(words).out)
    assert summary["variants"]["m"]["passed"] == 2
    meant = [[said("system", "Be brief."), *turns] for turns in (CHAT, [said("user", "Café, or tea?")])]
    assert all(messages in witness.sent for messages in meant)

    calls = len(witness.sent)
    run(shlex.split(summary["command"]), cwd="home")
    assert len(witness.sent) == calls

    (folder / "system.txt").unlink()
    spec, cases = stored_sweep(existing_sweep(open_store(folder / "home" / "ledger"), "chat"))
    rebuilt = make_plan(spec, folder / "home", cases)
    assert (
        sorted((rebuilt.variants["m"].request(case).body["messages"] for case in cases), key=len)
        == meant[::-1]
    )


def test_a_sweep_file_names_prompt_files_beside_it(run, start_witness):
    witness, folder = start_witness(Recorder()), run.folder / "project"
    folder.mkdir()
    files = {"c.csv": "input,expected\nq,ok\n", "p.txt": "P {{ input }}\n", "s.txt": "S", "own.txt": "Own"}
    files["sweep.yaml"] = (
        f"cases: c.csv\nendpoint: {witness.url}\nprompt: file://p.txt\nsystem: {{file: s.txt}}\n"
        "variants:\n  a: m\n  b: {model: m, system: file://own.txt, messages: [{role: user, content: {file: p.txt}}]}"
    )
    for name, text in files.items():
        (folder / name).write_text(text, "utf-16")
    words = ["twoclocks", "sweep", "project/sweep.yaml"]
    run(words)
    assert all([said("system", text), said("user", "P q")] in witness.sent for text in ("S", "Own"))
    for system, message in {
        "file://s.txt": "There is no file at",
        "project/s.txt": "write file://project/s.txt",
        "@project/s.txt": "write file://project/s.txt",
        "file://chat.json": "looks like code or messages",
    }.items():
        assert message in run([*words, "--system", system], status=2).err


def test_the_api_reads_prompt_files_and_a_frame_of_messages(tmp_path, monkeypatch, witness):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.txt").write_text("Q: {{ input }}")
    frame = pandas.DataFrame({"input": [numpy.array(CHAT)], "expected": ["Al"]})
    sweep = {"name": "s", "endpoint": witness.url, "variants": {"m": "m"}, "prompt": {"file": "p.txt"}}
    with pytest.raises(BadInput, match=r"row 1: the input is a list of messages.*input \| tojson"):
        twoclocks.run_sweep(sweep, cases=frame)


@pytest.mark.parametrize("command", command_line.COMMANDS)
def test_a_flag_with_one_value_is_not_given_two(command):
    with pytest.raises(BadInput, match="--ledger is given twice"):
        command_line._parsed([command, "--ledger", "a", "--ledger=b"])


def test_flags_in_groups_are_checked_too_and_some_may_repeat():
    for flag in ("--prompt", "--scorer", "--url"):
        with pytest.raises(BadInput, match=f"{flag} is given twice"):
            command_line._parsed(["sweep", "c.csv", flag, "a", flag, "b"])
    args = command_line._parsed(shlex.split("sweep c.csv --model a --model b --seed 1 --seed 1"))
    assert (args.model, args.seed) == (["a", "b"], 1)


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl", "c.parquet"])
@pytest.mark.parametrize(
    "given",
    [
        CHAT,
        json.dumps(CHAT),
        numpy.array(CHAT),
        {"messages": CHAT},
        [{"from": {"user": "human", "assistant": "gpt"}[m["role"]], "value": m["content"]} for m in CHAT],
        [said(m["role"].title(), [{"type": "text", "text": m["content"]}]) | {"name": None} for m in CHAT],
    ],
    ids=["list", "json", "numpy", "wrapped", "sharegpt", "parts"],
)
def test_messages_are_sent_as_messages(plan, name, given):
    assert body(plan({"input": given}, name))["messages"] == CHAT
    assert body(plan({"chat": given}, name, prompt="{{ chat }}\n"))["messages"] == CHAT


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl"])
def test_messages_beside_a_system_prompt_a_later_turn_or_their_answer(plan, name):
    own = plan({"input": [said("system", "Own"), *CHAT]}, name, system="Ours")
    assert body(own)["messages"] == [said("system", "Ours\n\nOwn"), *CHAT]
    turns = [said("user", "{{ before }}"), said("user", "{{ input }}")]
    assert body(plan({"before": CHAT[:2], "input": "Who am I?"}, name, messages=turns))["messages"] == CHAT
    answered = {"input": [*CHAT, said("assistant", "Al")]}
    split = plan(answered, name, {"derive": "input[-1].content"}, prompt="{{ input[:-1] }}")
    assert (body(split)["messages"], split.units[0].case.expected) == (CHAT, ("Al",))


def test_other_data_and_messages_asked_for_as_text_stay_text(plan):
    staff = [{"role": "manager", "content": "x"}, {"role": "user", "name": "Al"}]
    for given, prompt in [(staff, "{{ input }}"), (CHAT, "{{ input | tojson }}")]:
        sent = body(plan({"input": given}, "c.jsonl", prompt=prompt))["messages"]
        assert sent == [said("user", json.dumps(given))]
    assert body(plan({"input": CHAT}, prompt="{{ input | string }}"))["messages"] == [said("user", str(CHAT))]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (CHAT[:2], "the last message is not the user's"),
        ([said("tool", "3"), *CHAT], "result follows no call"),
        ([*CHAT, said("customer", "x")], "message 4: the role 'customer'"),
        ([said("user", [{"type": "image_url", "image_url": {"url": "x"}}])], "not all text"),
        ('[{"role": "user", "content": "a 5" nail"}]', "not valid JSON"),
    ],
)
def test_messages_that_cannot_be_sent_are_refused(plan, given, message):
    with pytest.raises(BadInput, match=message):
        plan({"input": given})


@pytest.mark.parametrize(
    ("expected", "name", "setting", "value"),
    [
        (SQUAD, "c.jsonl", "derive", "expected.text"),
        (SQUAD, "c.parquet", "derive", "expected.text"),
        (SQUAD, "c.csv", "derive", "expected.text"),
        ({key: numpy.array(v, dtype=object) for key, v in SQUAD.items()}, "c.csv", "derive", "expected.text"),
        ([{"text": text} for text in SQUAD["text"]], "c.jsonl", "derive", "expected | map(attribute='text')"),
        (SQUAD["text"], "c.csv", "expected_as", "list"),
        (json.dumps(SQUAD["text"]), "c.csv", "expected_as", "list"),
        (numpy.array(SQUAD["text"]), "c.csv", "expected_as", "list"),
    ],
)
def test_a_structured_answer_is_refused_with_the_setting_that_reads_it(plan, expected, name, setting, value):
    with pytest.raises(BadInput) as refusal:
        plan({"expected": expected}, name)
    assert f"{setting}: {value}" in str(refusal.value).replace('"', "")
    assert plan({"expected": expected}, name, {setting: value}).units[0].case.expected == ("1802", "in 1802")


@pytest.mark.parametrize(
    ("expected", "settings"),
    [
        ("[1, 2]", {}),
        ("[0, 1)", {}),
        ("['a', 'b']", {"cases": {"expected_as": "text"}}),
        ('{"a": ["b"]}', {"scorer": "json"}),
        ('["a", "b"]', {"scorer": "json"}),
    ],
)
def test_brackets_can_be_the_answer(plan, expected, settings):
    assert plan({"expected": expected}, **settings).units[0].case.expected == (expected,)


def test_list_cells_as_numbers_tags_and_documents(plan):
    (unit,) = plan({"expected": "[1.10 2.]", "tags": ["a, b", "c"]}, cases={"expected_as": "list"}).units
    assert (unit.case.expected, unit.case.tags) == (("1.10", "2"), ("a, b", "c"))
    reranked = plan({"documents": ["x", "y"]}, variants={"m": {"model": "m", "rerank": True}})
    assert body(reranked)["documents"] == ["x", "y"]


@pytest.mark.parametrize(
    "cell",
    ["['cod', \"o'wl\"]", '["cod", "o\'wl"]', "['cod'\n \"o'wl\"]", "[np.str_('cod'), np.str_('o\\'wl')]"],
)
def test_a_cell_that_spells_a_list_is_used_as_one(cell):
    uses = {
        "{% for c in x %}{{ loop.index }}/{{ loop.length }} {{ c }};{% endfor %}": "1/2 cod;2/2 o'wl;",
        "{{ x | join('+') }} {{ '+'.join(x) }} {{ x[:1] | join }}": "cod+o'wl cod+o'wl cod",
        "{{ x | length }} {{ x[1] }} {{ x | first }} {{ x | last }} {{ x.index('cod') }}": "2 o'wl cod o'wl 0",
        "{% for a, c in zip('AB', x) %}{{ a }}{{ c }}{% endfor %}": "AcodBo'wl",
        "{{ x }} {{ x[:4] }} {{ x | string | length }} {{ x | truncate(99) }}": f"{cell} {cell[:4]} {len(cell)} {cell}",
    }
    assert {text: Template(text).render(Case("a", {"x": cell})) for text in uses} == uses


@pytest.mark.parametrize("cell", ["cod, owl", "cod|owl", "[cod,owl]", "['a' 'b' ... 'z']", "['a', 'b'"])
def test_a_loop_over_other_text_is_refused(cell):
    with pytest.raises(BadInput, match="is text, not a list"):
        Template("{% for c in x %}{{ c }}{% endfor %}").render(Case("a", {"x": cell}))


def test_plain_text_still_has_characters():
    text = "{{ word | join('-') }} {{ line[0] }} {{ line | length }} {{ line | first }} {{ line.split()[1] }}"
    assert Template(text).render(Case("a", {"word": "cat", "line": "A, b"})) == "c-a-t A 4 A b"


@pytest.mark.parametrize(
    ("name", "text", "header", "columns"),
    [
        (
            "c.tsv",
            "Ann, Bo, and Cy. How many?\t3\nAnd then?\t2\n",
            PAIR["header"],
            ("Ann Bo and Cy How many", "3"),
        ),
        ("c.csv", "Pick one,x,x,B\nPick two,y,z,B\n", ["input", "a", "b", "expected"], ("Pick one", "B")),
        ("c.csv", 'a|b|c|d,A\n"e, f",A\n', PAIR["header"], ("a b c d", "A")),
        ("c.csv", "Ann, Bo;3\nCy;2\n", PAIR["header"], ("Ann Bo", "3")),
    ],
)
def test_a_first_case_is_never_taken_for_the_header(load, name, text, header, columns):
    for settings in ({}, {"input": columns[0], "expected": columns[1]}):
        with pytest.raises(BadInput, match=r"header: \[input, expected\]"):
            load(name, text, **(settings or {"input": "question"}))
    assert len(load(name, header=header)) == 2


def test_a_header_that_is_given_or_vouched_for(load, tmp_path):
    pandas.DataFrame([["q", 1], ["r", 2]]).to_excel(tmp_path / "c.xlsx", header=False, index=False)
    both = [("q", "1"), ("r", "2")]
    assert load("c.xlsx", **PAIR) == load("c.csv", "Input,Expected\nq,1\nr,2", **PAIR) == both
    assert load("c.csv", "land,2020\nq,1\nr,2", input="land", expected="2020", header=True) == both
    assert load("c.csv", "0,1\nq,1\nr,2", input="0", expected="1") == both
    assert load("c.csv", "```csv\ninput,expected\nq,1\nr,2\n```\n") == both
    for text, message in {
        "question,answer\nq,1": "looks like a header",
        "q\nr": "names 2 columns",
        "q,1,x\nr,2,y": "3 fields under 2 headers",
        "Half of 5;2,5\nHalf of 3;1,5": "could be separated by",
    }.items():
        with pytest.raises(BadInput, match=message):
            load("c.csv", text, **PAIR)


def test_stray_quotes_in_a_tsv_swallow_no_row(load):
    rows = [('"Hi', "1"), ("b", "2"), ('a 5"', "3"), ("d", "4")]
    with pytest.raises(BadInput, match=r"lines 2 to 4.*`quoting: false`"):
        load("c.tsv", "input\texpected\n" + "".join("\t".join(row) + "\n" for row in rows))
    assert load("c.tsv", quoting=False) == rows
    assert load("c.tsv", 'expected\tinput\n1\t"def f():\n\treturn 1"\n') == [("def f():\n\treturn 1", "1")]


@pytest.mark.parametrize(
    ("saved", "label"), [("utf-16le", None), ("utf-16be", None), ("utf-8", "cp1252"), ("cp1252", "latin1")]
)
def test_encodings(load, saved, label):
    row = '{"input": "Café €", "expected": "a"}'
    files = {
        "c.csv": "input\texpected\r\nCafé €\ta\r\n",
        "c.jsonl": row,
        "c.json": f"[{row}]",
        "l.jsonl": f"[{row}]",
    }
    for name, text in files.items():
        content = ("\ufeff" * saved.startswith("utf") + text).encode(saved)
        assert load(name, content, encoding=label) == [("Café €", "a")]


def test_merged_cells_and_failed_formulas(load, tmp_path):
    book = openpyxl.Workbook()
    for row in [["input", "expected"], ["a", "yes"], ["b"], [], ["c"]]:
        book.active.append(row)
    book.active.merge_cells("B2:B4")
    book.save(tmp_path / "c.xlsx")
    assert load("c.xlsx") == [("a", "yes"), ("b", "yes"), ("c",)]
    book.active["B5"] = "#N/A"
    book.save(tmp_path / "c.xlsx")
    with pytest.raises(BadInput, match="row 5: the column 'expected' holds the error #N/A"):
        load("c.xlsx")
