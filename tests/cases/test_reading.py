import datetime
import gzip
import json
import random
import zipfile

import openpyxl
import pandas
import pytest

from twoclocks.cases import readers, values
from twoclocks.cases.source import CaseSource, cases_from_rows, load_cases
from twoclocks.errors import BadInput

ROWS = [
    {"id": "a", "input": "One, two; three", "expected": "0042"},
    {"id": "b", "input": 'Café "noir"\nand more', "expected": "NA"},
]
CLEAN = [(row["id"], row["input"], (row["expected"],)) for row in ROWS]
CSV = 'id,input,expected\na,"One, two; three",0042\nb,"Café ""noir""\nand more",NA\n'
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "clean.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "semicolons.csv": 'id;input;expected\r\na;"One, two; three";0042\r\nb;"Café ""noir""\nand more";NA',
    "declared.csv": "sep=,\n" + CSV,
    "header.CSV": CSV.replace("id,input,expected", " ID ,Input,EXPECTED ,,"),
    "spaced.csv": 'id, input, expected\na, "One, two; three", 0042\nb, "Café ""noir""\nand more", NA\n',
    "title.csv": "Cases; second try,,\nExported,Monday,\n,,\n" + CSV + "\n,,\n \n",
    "repeated.csv": CSV.replace("\nb,", "\nid,input,expected\nb,"),
    "index.csv": pandas.DataFrame(ROWS).to_csv(),
    "tabs.tsv": pandas.DataFrame(ROWS).to_csv(sep="\t", index=False),
    "lines.jsonl": "\n" + JSONL + "\n",
    "lines.json": JSONL,
    "list.json": json.dumps(ROWS, indent=1),
    "list.jsonl": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 1, "cases": ROWS}),
}


@pytest.fixture
def load(tmp_path):
    def load(name, content=None, **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_cases(CaseSource(file=name, **settings), tmp_path)

    return load


def brief(cases):
    return [(case.id, case.fields["input"], case.expected) for case in cases]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_cases(load, name):
    assert brief(load(name, SAVED[name])) == CLEAN
    assert brief(load(name + ".gz", gzip.compress(SAVED[name].encode()))) == CLEAN


def test_parquet_and_xlsx_give_the_same_cases(load, tmp_path):
    pandas.DataFrame(ROWS).to_parquet(tmp_path / "c.parquet")
    workbook(
        tmp_path / "c.xlsx",
        Notes=[["Read me"]],
        Cases=[["Title"], [], list(ROWS[0]), *(list(r.values()) for r in ROWS)],
    )
    for name in ("c.parquet", "c.xlsx"):
        assert (
            brief(load(name))
            == brief(load(name + ".gz", gzip.compress((tmp_path / name).read_bytes())))
            == CLEAN
        )


def test_cells_stay_text(load):
    cells = ["0042", "NA", "None", "1e3", " x ", '["a"]']
    quoted = "".join('q,"{}"\n'.format(cell.replace('"', '""')) for cell in cells)
    assert [case.expected for case in load("c.csv", "input,expected\n" + quoted)] == [(c,) for c in cells]


def test_json_numbers_keep_their_spelling(load):
    (case,) = load(
        "c.jsonl", '{"id": 1.0, "input": 3.10, "expected": [1.10, 1e3, 0, false], "n": NaN, "x": 0.5}'
    )
    assert brief([case]) == [("1.0", "3.10", ("1.10", "1e3", "0", "false"))]
    assert (case.fields["n"], case.fields["x"]) == (None, 0.5)
    assert load("c.jsonl", '{"input": "q", "expected": 1.10}', derive="expected")[0].expected == ("1.10",)


def test_a_spreadsheet_time_reads_as_it_is_shown(load, tmp_path):
    times = {
        "14:30": (datetime.time(14, 30), "hh:mm"),
        "9:05": (datetime.time(9, 5), "h:mm;@"),
        "14:30:00": (datetime.time(14, 30), "hh:mm:ss"),
        "14:30:15": (datetime.time(14, 30, 15), "hh:mm"),
        "2:30 PM": (datetime.time(14, 30), "h:mm AM/PM"),
        "03:20": (datetime.time(0, 3, 20), "mm:ss"),
        "26:00": (datetime.timedelta(hours=26), "[h]:mm"),
        "2024-02-01 14:30": (datetime.datetime(2024, 2, 1, 14, 30), "yyyy-mm-dd hh:mm"),
    }
    book = workbook(tmp_path / "c.xlsx", Cases=[["input"], *([value] for value, _ in times.values())])
    for row, (_, shown) in enumerate(times.values(), 2):
        book["Cases"][f"A{row}"].number_format = shown
    book.save(tmp_path / "c.xlsx")
    assert [case.fields["input"] for case in load("c.xlsx")] == list(times)


def test_a_spreadsheet_cell_reads_as_it_is_shown(load, tmp_path):
    cells = [42, 42.0, 0.1 + 0.2, True, datetime.date(2024, 2, 1), 42, 0.5, 1.1, 1.234]
    book = workbook(tmp_path / "c.xlsx", Cases=[["input", "expected"], *(["q", cell] for cell in cells)])
    for cell, shown in {"B7": "0000", "B8": "0%", "B9": "0.00", "B10": "0.0"}.items():
        book["Cases"][cell].number_format = shown
    book.save(tmp_path / "c.xlsx")
    texts = ["42", "42", "0.3", "TRUE", "2024-02-01", "0042", "50%", "1.10", "1.234"]
    assert [case.expected[0] for case in load("c.xlsx")] == texts


def test_two_sheets_of_cases_need_a_choice(load, tmp_path):
    workbook(tmp_path / "c.xlsx", Train=[["input"], ["a"]], Test=[["input"], ["b"]])
    with pytest.raises(BadInput, match=r"Train, Test.*`sheet`"):
        load("c.xlsx")
    assert load("c.xlsx", sheet="test")[0].fields["input"] == "b"


def test_unicode_line_separators_stay_inside_a_record(load):
    assert [c.fields["input"] for c in load("c.jsonl", '{"input": "a\u2028b\x85c"}\n')] == ["a\u2028b\x85c"]


def test_a_cell_that_spells_a_column_name_is_not_the_header(load):
    assert len(load("c.csv", "word,kind\nkeyboard,input\nscreen,output\n")) == 2
    assert len(load("c.csv", "word\nkeyboard\n\ninput\nscreen\n", input="word")) == 3


def test_ids_survive_an_inserted_row_and_a_corrected_answer():
    before = cases_from_rows([{"input": "x", "expected": "1"}, {"input": "x", "expected": "1"}])
    after = cases_from_rows([{"input": "new"}, {"input": "x", "expected": "2"}, {"input": "x"}])
    assert [case.id for case in before] == [case.id for case in after[1:]] == ["2d711642b7", "2d711642b7-2"]
    (one,) = cases_from_rows([{"a": "1", "B": "2", "expected": "3", "tags": "t"}])
    (other,) = cases_from_rows([{"b": "2", "a": "1", "expected": "4"}])
    assert one.id == other.id != cases_from_rows([{"a": "2", "b": "2"}])[0].id


def test_columns_are_mapped_derived_and_split(load):
    text = 'Question,Best Answer,Topic,tags\nq,work #### a; b,"x, y","u, v"\n'
    settings = {"input": "question", "expected": "best_answer", "separator": ";", "tags": ["Topic", "tags"]}
    (case,) = load("c.csv", text, derive="expected.split('####')[-1]", **settings)
    assert (case.fields["input"], case.expected, case.tags) == ("q", ("a", "b"), ("x, y", "u", "v"))


def test_rows_from_pandas_become_json():
    frame = pandas.DataFrame(
        {"input": ["a", "b"], "expected": [7, None], "on": pandas.to_datetime(["2024-02-01", None])}
    )
    cases = cases_from_rows(row for _, row in frame.to_dict("index").items())
    assert [case.expected for case in cases] == [("7",), ()]
    assert json.dumps([case.fields["on"] for case in cases]) == '["2024-02-01", null]'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", 'id,input,expected\n1,"a\nb",c\n2,a,b,c\n', "c.csv, line 4: 4 fields under 3 headers"),
        ("c.csv", "id,input,expected\n", "c.csv has no cases"),
        ("c.csv", "", "c.csv has no cases"),
        ("c.csv", 'input\nok\n"open\nmore\n', "line 3: a quote"),
        ("c.csv", "input,input\na,b\n", "line 1: two columns"),
        ("c.csv", "id,input\n1,a\n,b\n", "line 3: this row has no id"),
        ("c.csv", 'id,input\n"a\nb",c\n', "one printable line"),
        ("c.csv", "input\ncafé\n".encode("cp1252"), "line 2: .*`encoding: windows-1252`"),
        ("c.csv", "input\nx\n".encode("utf-16le"), "line 1: .*`encoding: utf-16le`"),
        ("c.jsonl", '{"id": 12, "input": "a"}\n{"id": "12", "input": "b"}', "line 2: the id '12'.*line 1"),
        ("c.jsonl", '{"input": "a"}\n{"input": "b', "line 2: this is not JSON"),
        ("c.jsonl", '{"input": "a"}\n"b"', "line 2: a case is an object"),
        ("c.jsonl", '{"input": "a", "input": "b"}', "'input' is given twice"),
        ("c.jsonl", '{"input": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64"),
        ("c.jsonl", '{"input": ' + "[" * 100_000, "nested more than 64"),
        ("c.json", '[\n{"input": "a"},\n', "never closed"),
        ("c.json", pandas.DataFrame(ROWS).to_json(), "one list of objects"),
        ("c.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)[:-9], "cannot be read"),
        ("c.parquet", "PAR1", "not a whole Parquet file"),
        ("c.xlsx", CSV, "not a whole .xlsx file"),
        ("c.xls", "", "name ends in"),
        ("absent.csv", None, "no case file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named(load, name, content, message):
    with pytest.raises(BadInput, match=message):
        load(name, content)


@pytest.mark.parametrize("role", ["id", "input", "expected", "tags"])
def test_a_missing_column_lists_the_others(load, role):
    with pytest.raises(BadInput, match=r"no column 'nope'. Choose from: id, input, expected"):
        load("c.csv", CSV, **{role: "nope"})


def test_limits_hold_after_unpacking(load, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "MAX_FILE_BYTES", 50_000)
    monkeypatch.setattr(values, "MAX_FILE_BYTES", 50_000)
    with zipfile.ZipFile(tmp_path / "c.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("sheet.xml", " " * 60_000)
    pandas.DataFrame({"input": ["x" * 1000] * 60}).to_parquet(tmp_path / "c.parquet")
    for name, content in [("c.csv.gz", gzip.compress(b"\n" * 60_000)), ("c.xlsx", None), ("c.parquet", None)]:
        with pytest.raises(BadInput, match="once unpacked"):
            load(name, content)


def test_limits_on_one_case_and_on_their_number(load, monkeypatch):
    with pytest.raises(BadInput, match="line 2: a case may hold at most"):
        load("c.csv", "input\n" + "x" * (values.MAX_CASE_CHARS + 1))
    monkeypatch.setattr(values, "MAX_CELLS", 6)
    with pytest.raises(BadInput, match="Drop columns"):
        load("c.csv", "a,b,c,d\n1\n2\n")
    monkeypatch.setattr(values, "MAX_CASES", 1)
    with pytest.raises(BadInput, match="more than 1 cases"):
        load("c.csv", CSV)


@pytest.mark.parametrize("separator", ",;\t")
def test_any_cells_survive_a_round_trip(load, separator):
    dice = random.Random(1)
    for _ in range(40):
        rows = [
            {
                name: "x" + "".join(dice.choices(',;\t|"\n é\u2028{#', k=dice.randrange(6)))
                for name in ("input", "expected")
            }
            for _ in range(3)
        ]
        text = pandas.DataFrame(rows).to_csv(sep=separator, index=False)
        assert [case.fields for case in load("c.csv", text, quoting=True)] == rows


def test_a_damaged_file_gives_cases_or_a_message(load, tmp_path):
    pandas.DataFrame(ROWS).to_parquet(tmp_path / "c.parquet")
    pandas.DataFrame(ROWS).to_excel(tmp_path / "c.xlsx")
    samples = {name: text.encode() for name, text in SAVED.items()}
    samples |= {name: (tmp_path / name).read_bytes() for name in ("c.parquet", "c.xlsx")}
    dice, refused = random.Random(2), 0
    for name, sample in list(samples.items()) * 30:
        damaged = bytearray(sample)
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(damaged))
            damaged[at : at + dice.randrange(3)] = dice.choices(b'"\n\r,[]{}:\\1e\0\xff', k=dice.randrange(3))
        try:
            json.dumps([case.fields for case in load(name, bytes(damaged))], allow_nan=False)
        except BadInput:
            refused += 1
    assert 0 < refused < len(samples) * 30


def test_a_column_with_a_role_is_stored_under_the_name_in_the_settings(load):
    (case,) = load("c.csv", "Input,Gold Answer,Tags,Other\na,b,c,d\n", expected="gold_answer")
    assert list(case.fields) == ["input", "gold_answer", "tags", "Other"]


def test_tags_that_look_the_same_are_one():
    cases = cases_from_rows([{"input": "a", "tags": "caf\u00e9"}, {"input": "b", "tags": "cafe\u0301"}])
    assert [case.tags for case in cases] == [("caf\u00e9",)] * 2
