import os
import random
import shutil
from collections import Counter

import pytest

from repositories import commit, diff, git
from twoclocks.errors import BadInput
from twoclocks.patch import git as scratch_git
from twoclocks.patch.gate import DEFAULT_ALLOW, allowlist, inspect
from twoclocks.patch.git import Pinned
from twoclocks.patch.prompt import build_prompt, named_files, patch_in

FILES = dict.fromkeys(["src/a.py", "src/é b.py", "tests/t.py", "setup.py", "src2/a.py", "ci/src/a.py"], "x\n")
FILES |= {"src/long.py": "one\ntwo\nthree\nfour\n", "src/dos.py": "one\r\ntwo\r\n"}
FILES |= {"src/db.py": 'PASSWORD = "correct-horse-battery-9"\n'}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    repo = tmp_path_factory.mktemp("repo")
    first = commit(repo, FILES)
    (repo / "src/link").symlink_to("../ci")
    (repo / "src/module").mkdir()
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{first},src/module")
    commit(repo, {})
    return Pinned.fetch(str(repo / "src"), "HEAD", tmp_path_factory.mktemp("scratch") / "store")


def moved(verb, old, new):
    return f"diff --git a/{old} b/{new}\nsimilarity index 100%\n{verb} from {old}\n{verb} to {new}\n"


def created(path, mode, text="x"):
    head = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n"
    return head + diff(path, "", f"{text}\n")


@pytest.mark.parametrize(
    ("patch", "says"),
    [
        (diff("setup.py", "x\n", "y\n"), "setup.py is outside"),
        (diff("test", "", "y\n"), "test is outside"),
        (diff("src2/a.py", "x\n", "y\n"), "src2/a.py is outside"),
        (diff("src/a.py", "x\n", "y\n") + diff("new.py", "", "y\n"), "new.py is outside"),
        (moved("rename", "setup.py", "src/b.py"), "setup.py is outside"),
        (moved("rename", "src/a.py", "b.py"), "b.py is outside"),
        (moved("copy", "setup.py", "src/b.py"), "setup.py is outside"),
        ("diff --git a/setup.py b/setup.py\nold mode 100644\nnew mode 100755\n", "setup.py is outside"),
        (diff("src/../setup.py", "x\n", "y\n"), "has .. in it"),
        ("--- /src/a.py\n+++ /src/a.py\n@@ -1 +1 @@\n-x\n+y\n", "absolute path"),
        (diff("src/.Git/config", "", "y\n"), "part of .git"),
        (created("src/new", "120000"), "symlink"),
        (moved("copy", "src/link", "src/new"), "symlink"),
        (diff("src/link/new.py", "", "y\n"), "symlink"),
        (created("src/new", "160000", f"Subproject commit {'1' * 40}"), "submodule"),
        (diff("src/module/new.py", "", "y\n"), "submodule"),
    ],
)
def test_each_kind_of_miss_is_named(pinned, patch, says):
    seen = inspect(pinned, patch.encode(), DEFAULT_ALLOW)
    assert says in " ".join(seen.misses) and not seen.diff


@pytest.mark.parametrize(
    ("patch", "paths"),
    [
        ("\ufeff" + diff("src/a.py", "x\n", "y\n").rstrip(), ["src/a.py"]),
        ("--- src/a.py\n+++ src/a.py\n@@ -1 +1 @@\n-x\n+y\n", ["src/a.py"]),
        (diff("src/é b.py", "x\n", "-- /etc\n"), ["src/é b.py"]),
        (moved("rename", "src/a.py", "test/b.py"), ["src/a.py", "test/b.py"]),
    ],
)
def test_a_patch_inside_the_allowlist_passes(pinned, patch, paths):
    seen = inspect(pinned, patch.encode(), DEFAULT_ALLOW)
    assert (seen.paths, seen.misses, seen.exit_code) == (paths, [], 0) and seen.diff


@pytest.mark.parametrize("entry", ["/src", "../src", "src/*.py"])
def test_an_allowlist_that_could_never_match_is_refused(entry):
    with pytest.raises(BadInput, match="--allow takes"):
        allowlist([entry])


INSIDE = ["src/a.py", "tests/t.py", "src/new.py", "test/new.py", "src/é b.py"]
OUTSIDE = [
    "setup.py",
    "src2/a.py",
    "new.py",
    "src",
    "SRC/a.py",
    "src/../setup.py",
    "src//../new.py",
    "/new.py",
]
OUTSIDE += ["test"]
OUTSIDE += [
    "src/link",
    "src/link/a.py",
    "src/module/a.py",
    ".git/hooks/x",
    "ci/src/a.py",
    "src/a.py\tsetup.py",
]


def random_section(rng):
    """Every header picks its own path, so they often disagree about which file is meant."""
    main = rng.choice(INSIDE)

    def name(prefix=""):
        path = prefix + rng.choices([main, rng.choice(INSIDE), rng.choice(OUTSIDE)], [8, 1, 2])[0]
        return '"' + "".join(f"\\{byte:03o}" for byte in path.encode()) + '"' if rng.random() < 0.1 else path

    a, b = rng.choices([("a/", "b/"), ("", ""), ("src/", "src/")], [8, 1, 1])[0]
    head, verb = f"diff --git {name(a)} {name(b)}\n", rng.choice(["rename", "copy"])
    mode = rng.choice(["100644", "100755", "120000", "120644", "160000"])
    edit = f"--- {name(a)}\n+++ {name(b)}\n@@ -1 +1 @@\n-x\n+y\n"
    create = f"--- /dev/null\n+++ {name(b)}\n@@ -0,0 +1 @@\n+y\n"
    delete = f"--- {name(a)}\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
    move = f"{head}{verb} from {name()}\n{verb} to {name()}\n"
    changed_mode = f"{head}old mode 100644\nnew mode {mode}\n"
    sections = [edit, create, delete, head + edit, move, move + edit, changed_mode]
    return rng.choice([*sections, f"{head}new file mode {mode}\n{create}"])


def snapshot(folder):
    return {
        str(path.relative_to(folder)): (
            path.is_symlink(),
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.read_bytes(),
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


@pytest.mark.parametrize("seed", range(2))
def test_no_patch_that_passes_changes_a_path_outside_the_allowlist(pinned, seed, tmp_path):
    """The judge is the file system, after real git has applied the patch to a real checkout."""
    rng, tally = random.Random(seed), Counter()
    pinned.copy(clean := tmp_path / "clean")
    for _ in range(int(os.environ.get("GATE_PATCHES", 100))):
        patch = "".join(random_section(rng) for _ in range(rng.choice([1, 1, 2]))).encode()
        seen = inspect(pinned, patch, DEFAULT_ALLOW, forgiving=rng.random() < 0.3)
        tally["refused" if seen.misses else "passed" if seen.diff else "unusable"] += 1
        if seen.diff:
            copy = shutil.copytree(clean, tmp_path / "place/copy", symlinks=True)
            before = snapshot(copy.parent)
            scratch_git.git(copy, "apply", given=seen.diff)
            after = snapshot(copy.parent)
            changed = {path for path in before | after if before.get(path) != after.get(path)}
            assert changed and changed <= {f"copy/{path}" for path in seen.paths}, patch
            for path in changed:
                assert path.startswith(("copy/src/", "copy/test/", "copy/tests/")), patch
                assert not any(state[path][0] for state in (before, after) if path in state), patch
            shutil.rmtree(copy)
    print(tally)
    assert min(tally["passed"], tally["refused"]) >= 5


EDIT = "--- a/src/long.py\n+++ b/src/long.py\n{hunk}\n-two\n+2\n"


@pytest.mark.parametrize(
    "reply",
    [
        "```diff\n" + EDIT.format(hunk="@@ -1,9 +1,7 @@\n one") + "```\n- I changed one line.",
        "```diff\n" + EDIT.format(hunk="@@ -1,2 +1,2 @@\none") + "```",
        "Sure.\n\n" + EDIT.format(hunk="@@ ... @@") + "\nThat is all.\n- a bullet\n",
        "```\n" + EDIT.format(hunk="@@ -40 +40 @@") + "\n" + diff("src/a.py", "x\n", "y\n"),
        "   ```diff\n   --- src/long.py\n   +++ src/long.py\n   @@ -2 +2 @@\n   -two\n   +2\n   ```",
        "```diff\n" + EDIT.format(hunk="@@ -1,2 +1,2 @@\n one").replace("long", "dos") + "```",
    ],
)
def test_a_diff_as_models_write_it_applies(pinned, reply):
    seen = inspect(pinned, patch_in(reply).encode(), DEFAULT_ALLOW, forgiving=True)
    assert b"\n-two" in seen.diff and b"\n+2\n" in seen.diff, seen
    assert (b"+y" in seen.diff) == ("+y" in reply)


def test_a_reply_with_no_diff_has_no_patch():
    assert patch_in("```python\ndef add(a, b): ...\n```") == ""


def test_only_named_files_are_sent_and_they_are_scrubbed(pinned):
    files = named_files(pinned, "Fix db.py, as in `setup.py`. See src/link.", ["tests"], DEFAULT_ALLOW)
    assert files == ["tests/t.py", "src/db.py", "setup.py"]
    prompt = build_prompt(pinned, "Use my-own-key.", files, DEFAULT_ALLOW, "my-own-key")
    assert "PASSWORD" in prompt and "horse" not in prompt and "my-own-key" not in prompt
    with pytest.raises(BadInput, match="not a file of commit"):
        named_files(pinned, "", ["src/link"], DEFAULT_ALLOW)


def test_any_revision_of_a_url_can_be_pinned(pinned, tmp_path):
    first = git(pinned.source, "rev-parse", "HEAD~1")
    for number, revision in enumerate([first, first[:8], "HEAD~1", "main"]):
        other = Pinned.fetch(f"file://{pinned.source}", revision, tmp_path / str(number))
        assert (other.commit, other.tip()) == (pinned.commit if revision == "main" else first, pinned.commit)
        other.copy(tmp_path / f"copy{number}")
        assert (tmp_path / f"copy{number}/setup.py").exists()


@pytest.mark.parametrize(
    ("source", "revision", "says"),
    [
        ("https://me:secret@127.0.0.1/repo", "main", "no login"),
        (None, "--upload-pack=x", "not a revision"),
        (None, "nowhere", "Cannot get the commit nowhere"),
        ("/", "HEAD", "in a git repository"),
    ],
)
def test_a_bad_source_or_revision_is_refused(pinned, tmp_path, source, revision, says):
    with pytest.raises(BadInput, match=says) as refusal:
        Pinned.fetch(source or pinned.source, revision, tmp_path / "store")
    assert "secret" not in str(refusal.value)
