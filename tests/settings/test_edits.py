"""Which changes to files make a function another one, and which do not."""

import shutil
import sys
from pathlib import Path

import pytest

from engine import plan_of, sweep
from twoclocks.errors import BadInput, EditedMeanwhile
from twoclocks.ledger.store import open_store
from twoclocks.usercode.imports import loaded_modules
from twoclocks.usercode.outputs import seems_written_by
from user_projects import called, in_new_process, loaded, source, write

REPOSITORY = Path(__file__).resolve().parents[2]
APP = """
import importlib, json, logging, os, sqlite3
from pathlib import Path
import helper
from library.deep import tool

HERE = Path(__file__).parent
AT_IMPORT = (HERE / "system.txt").read_text()
LOG = open(HERE / "trace.txt", "a")
DATA = HERE / "data"
SETTINGS = json.loads((DATA / "settings.json").read_text())
if not (HERE / "defaults.ini").exists():
    (HERE / "defaults.ini").write_text("a = 1")
DEFAULTS = (HERE / "defaults.ini").read_text()

def answer(case):
    import late
    importlib.import_module(f"plugins.{case['plugin']}")
    print("called", file=LOG, flush=True)
    cache = HERE / "cache.json"
    cache.write_text(cache.read_text() + " ")
    (HERE / "memo").mkdir(exist_ok=True)
    (HERE / "memo" / f"{os.urandom(4).hex()}.json").write_text("{}")
    database = sqlite3.connect(HERE / "seen.db")
    database.executescript("create table if not exists t(x); insert into t values (1)")
    database.close()
    if case.get("die"):
        os.kill(os.getpid(), 9)
    prompt = (HERE / f"prompts/{case['language']}.txt").read_text()
    read = [(HERE / SETTINGS["style"]).read_text(), (HERE / f"{'tone'}.md").read_text(), case.get("reports")]
    return [helper.WORD, tool.WORD, late.WORD, AT_IMPORT, prompt, read, os.getenv("MODEL"), os.getenv("MY_API_KEY")]

if __name__ == "__main__":
    open("cases.csv")
"""
USED = {
    "app.py": APP,
    "helper.py": "WORD = 1",
    "late.py": "WORD = 1",
    "library/deep/tool.py": "from . import inner\nWORD = inner.WORD",
    "library/deep/inner.py": "WORD = 1",
    "plugins/one.py": "WORD = 1",
    "system.txt": "1",
    "tone.md": "1",
    "prompts/en.txt": "1",
    "data/settings.json": '{"style": "styles/plain.txt", "n": 1}',
    "styles/plain.txt": "1",
}
UNUSED = ["cases.csv", "sweep.yaml", "checks.py", "report.md", "out.txt", "summary.json", "app.log"]
UNUSED += ["data/cases.csv", "data/report.html", "reports/today.html", "prompts/.en.txt.swp", ".git/index"]
UNUSED += [".pytest_cache/v/x", ".venv/lib/x.py", "home/ledger/x.json", "ledger/sweeps/s/1.parquet"]
CASE = {"plugin": "one", "language": "en"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The app imports by name, so any loaded module of the user's counts as its code. The suite's are not."""
    for name, file in loaded_modules().items():
        if Path(file).is_relative_to(REPOSITORY):
            monkeypatch.delitem(sys.modules, name)
    return write(tmp_path / "project", USED | {"cache.json": "{}"})


def test_every_edit_is_seen_and_is_what_runs(project, monkeypatch):
    def swept():
        called(code := loaded("app.py:answer", project), CASE)
        return code.identity()["source"]

    seen = [swept()]
    for name, text in USED.items():
        write(project, {name: text.replace("1", "2") if "1" in text else text + "\n"})
        seen.append(swept())
    monkeypatch.setenv("MODEL", "large")
    seen.append((code := loaded("app.py:answer", project)).identity()["source"])
    assert len(set(seen)) == len(USED) + 2
    assert called(code, CASE) == [2, 2, 2, "2", "2", ["2", "2", None], "large", None]


def test_nothing_else_is_an_edit(project, monkeypatch):
    before = (code := loaded("app.py:answer", project)).identity()
    called(code, CASE)
    write(project, dict.fromkeys(UNUSED, "new"))
    monkeypatch.setenv("MY_API_KEY", "sk-rotated-0123456789")
    assert loaded("app.py:answer", project).identity() == before


def test_a_file_that_the_app_made_can_still_be_edited(project):
    before = (code := loaded("app.py:answer", project)).identity()["source"]
    called(code, CASE)
    write(project, {"defaults.ini": "a = 22"})
    assert source("app.py:answer", project) != before


def test_a_killed_app_and_another_checkout_have_the_same_identity(project, tmp_path):
    shutil.copytree(project, tmp_path / "worker" / "clone" / "evals")
    (tmp_path / "worker" / "clone" / ".git").mkdir()
    killed = f"given, case = 'app.py:answer', {CASE | {'die': True}}"
    first = in_new_process(f"given, case = 'app.py:answer', {CASE}", project)
    assert in_new_process(killed, project) == first
    assert (project / "cache.json").read_text() == "{}  "
    assert in_new_process(killed, project) == first
    elsewhere = {"TWOCLOCKS_HOME": str(tmp_path / "worker" / "home")}
    elsewhere["TWOCLOCKS_LEDGER"] = str(tmp_path / "home" / "ledger")
    assert (
        in_new_process("given = 'evals/app.py:answer'", tmp_path / "worker" / "clone", **elsewhere) == first
    )


def test_watch_adds_what_is_not_seen(tmp_path):
    root = write(tmp_path / "p", {"app.py": "def f(case): return open(case).read()", "docs/a/b.rst": "1"})
    seen = []
    for files in ({}, {"docs/a/b.rst": "2"}, {"docs/c.rst": "1"}):
        seen.append(source("app.py:f", write(root, files), "docs/**"))
    assert len(set(seen)) == 3
    assert source("app.py:f", write(root, {"docs/cases.csv": "1"}), "docs/**") == seen[-1]
    with pytest.raises(BadInput, match=r"nothing matches 'dcos/\*\*'"):
        source("app.py:f", root, "dcos/**")


def test_an_edit_while_the_sweep_runs_gives_no_answer_and_leaves_the_earlier_ones(tmp_path):
    root = write(tmp_path / "p", {"app.py": "def f(case): return open(case).read()", "p.txt": "old"})
    code = loaded("app.py:f", root)
    assert called(code, root / "p.txt") == "old"
    with pytest.raises(EditedMeanwhile, match=r"p\.txt changed during the run"):
        called(code, write(root, {"p.txt": "newer"}) / "p.txt")
    assert loaded("app.py:f", root).identity() != code.identity()
    assert loaded("app.py:f", write(root, {"p.txt": "old"})).identity() == code.identity()


def test_what_a_child_process_reads_counts_and_what_it_writes_does_not(tmp_path, monkeypatch):
    app = "import subprocess\ndef f(case): return subprocess.check_output(['sh', 'run.sh'], text=True)"
    files = {"app.py": app, "run.sh": "echo . >> seen.txt; cat p.txt", "p.txt": "old", "seen.txt": "."}
    write(tmp_path, files)
    rows, variants = (
        [{"input": "q", "expected": "old"}],
        {"app": {"function": "app.py:f", "on_lost": "replay"}},
    )

    def plan():
        return plan_of(None, rows, ledger=open_store(), variants=variants, params={}, repeats=3)

    monkeypatch.chdir(tmp_path)
    first = plan()
    assert sweep(first, concurrency=1)["variants"]["app"]["passed"] == 3
    again = plan()
    assert again.units[0].key == first.units[0].key
    write(tmp_path, {"p.txt": "newer"})
    edited = sweep(again, concurrency=1, fresh=True)
    assert not edited["complete"] and "p.txt changed during the run" in str(edited["deferrals"])
    assert plan().units[0].key != first.units[0].key


def test_one_app_in_two_working_folders_reads_each_ones_file(tmp_path, monkeypatch):
    write(tmp_path, {"app.py": "def f(case): return open('p.txt').read()", "a/p.txt": "a", "b/p.txt": "b"})
    seen = []
    for folder in "aba":
        monkeypatch.chdir(tmp_path / folder)
        code = loaded("../app.py:f", tmp_path / folder)
        seen.append((code.identity(), called(code, 0)))
    assert seen[0] == seen[2] and seen[0][0] != seen[1][0]


def test_a_module_that_the_program_imported_is_loaded_again(tmp_path):
    files = {"early.py": "TEXT = open(__file__[:-2] + 'txt').read()", "early.txt": "a"}
    root = write(tmp_path / "p", files | {"app.py": "import early\ndef f(case): return early.TEXT"})
    sys.path.append(str(root))
    __import__("early")
    called(first := loaded("app.py:f", root), 0)
    second = loaded("app.py:f", write(root, {"early.txt": "b"}))
    assert (called(second, 0), second.identity() != first.identity()) == ("b", True)


@pytest.mark.parametrize(
    "path", ['HERE / "store" / case', 'HERE / f"store/{case}.bin"', 'HERE / "my notes.txt"']
)
def test_what_the_app_makes_is_no_edit(tmp_path, path):
    app = "import pathlib\nHERE = pathlib.Path(__file__).parent\n"
    app += f"def f(case): path = {path}; path.parent.mkdir(exist_ok=True); path.write_text(case)"
    code = loaded("app.py:f", root := write(tmp_path / "p", {"app.py": app}))
    called(code, "a")
    assert loaded("app.py:f", root).identity() == code.identity()


def test_two_folders_with_modules_of_one_name_get_their_own(tmp_path):
    app = "import twin\ndef top(case): return twin.N\ndef late(case):\n    import twin\n    return twin.N"
    for n in "12":
        write(tmp_path / n, {"app.py": app.partition("def late")[0], "lazy.py": app, "twin.py": f"N = {n}"})
    codes = [loaded(f"{n}/app.py:top", tmp_path) for n in "121"]
    assert [called(code, 0) for code in codes] == [1, 2, 1]
    codes = [loaded(f"{n}/lazy.py:late", tmp_path) for n in "12"]
    with pytest.raises(ImportError, match="rename one of the two"):
        called(codes[0], 0)
    del sys.modules["twin"]
    with pytest.raises(ImportError, match="rename one of the two"):
        called(codes[0], 0)


def test_a_package_elsewhere_on_the_path_is_followed(tmp_path):
    sys.path.append(str(write(tmp_path / "src", {"editable/__init__.py": "", "editable/core.py": "N = 1"})))
    root = write(tmp_path / "evals", {"app.py": "from editable.core import N\ndef f(case): return N"})
    before = source("app.py:f", root)
    write(tmp_path / "src", {"editable/core.py": "N = 2"})
    code = loaded("app.py:f", root)
    assert (code.identity()["source"] != before, called(code, 0)) == (True, 2)


def test_a_callable_changes_with_the_files_that_it_reads_and_imports(tmp_path):
    sys.path.append(str(root := write(tmp_path / "p", {"prompt.txt": "a", "on_call.py": "N = 1"})))

    def function(case):
        import on_call

        return (root / "prompt.txt").read_text() * on_call.N

    seen = []
    for files in ({}, {"report.html": "x"}, {"prompt.txt": "b"}, {"on_call.py": "N = 2"}):
        code = loaded(function, write(root, files).parent)
        seen.append((code.identity()["source"], called(code, 0)))
    assert [answer for _, answer in seen] == ["a", "a", "b", "bb"]
    assert (seen[0] == seen[1], len(set(seen))) == (True, 3)


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("fs.appendFileSync(path.join(__dirname, 'notes.txt'), x)", True),
        ("const NOTES = 'notes.txt';\nfs.writeFileSync(NOTES, x)", True),
        ("with open(HERE / 'notes.txt', 'a') as file:", True),
        ("Path('notes.txt').write_text(x)", True),
        ("const p = fs.readFileSync('notes.txt');\nfs.writeFileSync(p, x)", False),
        ("fs.writeFileSync('copy.txt', fs.readFileSync('notes.txt'))", False),
        ("NOTES = 'notes.txt'\nif size > NOTES: open(NOTES, 'r')", False),
        ("name = 'notes.txt'\nname = 'other'\nopen(name, 'w')", False),
    ],
)
def test_only_code_that_opens_a_file_for_writing_makes_it_an_output(tmp_path, code, written):
    write(tmp_path, {"app.js": code})
    assert seems_written_by([str(tmp_path / "app.js")], str(tmp_path / "notes.txt"), str(tmp_path)) == written
