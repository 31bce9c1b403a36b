"""Which changes to the objects that a function holds make it another one, and which do not."""

import functools
import sqlite3
from functools import partial

import httpx
import numpy as np
import pytest

from twoclocks.usercode.held import ignoring_own_changes
from user_projects import called, in_new_process, loaded, source, write


@pytest.mark.parametrize("kind", ["lru_cache", "cached_property", "lazy"])
def test_a_cached_prompt_never_answers_for_the_edited_file(tmp_path, kind):
    class Bot:
        def __init__(self):
            self.lru_cache, self.held = functools.lru_cache(lambda: file.read_text()), None

        @functools.cached_property
        def cached_property(self):
            return file.read_text()

        def lazy(self):
            self.held = self.held or file.read_text()
            return self.held

        def answer(self, case):
            return found if isinstance(found := getattr(self, kind), str) else found()

    def swept(bot):
        with ignoring_own_changes():
            code = loaded(bot.answer, tmp_path)
            return code.identity(), called(code, 0)

    (file := tmp_path / "prompt.txt").write_text("good")
    first = swept(bot := Bot())
    assert swept(bot) == first
    file.write_text("awful")
    with pytest.warns(UserWarning, match="prompt.txt was edited"):
        stale = swept(bot)
        assert swept(bot) == stale
    fresh = swept(Bot())
    assert fresh[1] == "awful" and fresh[0] not in (first[0], stale[0])


class Private:
    def __init__(self, setting):
        self.__setting = setting


class Slotted:
    __slots__ = ("setting",)

    def __init__(self, setting):
        self.setting = setting


def holding(client):
    return lambda case: client


@pytest.mark.parametrize(
    "make",
    [
        Private,
        Slotted,
        holding,
        lambda n: partial(max, n),
        lambda n: np.array([n]),
        lambda n: httpx.Client(base_url=f"http://127.0.0.1:{n}"),
        lambda n: httpx.AsyncClient(headers={"x-model": str(n)}),
        lambda n: {n: 0}.get,
    ],
)
def test_held_objects_count_by_their_settings(make, tmp_path):
    first, same, other = (source(holding(make(n)), tmp_path) for n in (1, 1, 2))
    assert first == same != other


def test_an_object_that_cannot_be_read_equals_only_itself(tmp_path):
    one, other = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    with pytest.warns(UserWarning, match="holds a Connection"):
        assert (
            source(holding(one), tmp_path)
            == source(holding(one), tmp_path)
            != source(holding(other), tmp_path)
        )


def test_the_users_change_in_place_counts_and_the_functions_own_does_not(tmp_path):
    settings, calls = {"model": "a"}, []

    def function(case):
        calls.append(settings["model"])

    seen = []
    for model in "aab":
        settings["model"] = model
        with ignoring_own_changes():
            called(code := loaded(function, tmp_path), 0)
        seen.append(code.identity())
    assert seen[0] == seen[1] != seen[2]


SCRIPT = """
import dataclasses, enum, functools, logging, os, re, httpx, pandas, pydantic, helper
logging.basicConfig(filename="run.txt", level="INFO"); logging.info(os.urandom(4))
class Tone(enum.Enum):
    DRY = 1
class Form(pydantic.BaseModel):
    city: str = "?"
@dataclasses.dataclass
class Bot:
    client: httpx.Client
    rest: tuple
    def __call__(self, case):
        logging.getLogger().info("run.txt")
        return helper.word(), Form(), Tone.DRY, cached()
@functools.cache
def cached(): return {"a", "b", "c"}
client = httpx.Client(headers={"authorization": f"Bearer {os.environ['MY_API_KEY']}"})
given = Bot(client, (re.compile("a"), pandas.DataFrame({"a": ["x"]}), {"x", "y", "z"}, Form()))
"""


def test_a_script_run_again_has_the_same_identity_until_its_helper_changes(tmp_path):
    root = write(tmp_path / "p", {"helper.py": "def word(): return 1"})
    first = in_new_process(SCRIPT, root, MY_API_KEY="sk-first-0123456789")
    assert in_new_process(SCRIPT + "unrelated = 1", root, MY_API_KEY="sk-other-9876543210") == first
    write(root, {"helper.py": "def word(): return 22"})
    assert in_new_process(SCRIPT, root, MY_API_KEY="sk-first-0123456789") != first
