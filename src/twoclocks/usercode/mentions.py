"""The files of a program in any language, found from the names in its command and in those files' own text.

What another program opens cannot be observed. So this errs towards too many files, which costs a run of the app,
and away from too few, which would publish an old answer as new.
"""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.report_files import is_report
from twoclocks.usercode.digests import MAX_SETTINGS_BYTES, stamp

MAX_FILES = 20_000
_MAX_CODE_BYTES = 4 << 20

# A file may import another of its family by its stem. In a package, files use each other with no import at all.
_FAMILIES = ["js mjs cjs jsx ts mts cts tsx", "c h cc cpp hpp", "sh bash zsh", "ex exs", "clj cljc", "pl pm"]
_FAMILIES += ["py", "rb", "php", "rs", "lua", "r", "jl", "hs", "ml", "dart", "zig", "awk", "jq"]
_PACKAGES = ["go", "java kt kts scala groovy", "cs fs", "swift"]
_FAMILY = {f".{suffix}": family for family in _FAMILIES + _PACKAGES for suffix in family.split()}
_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".j2", ".jinja", ".env")
_BUILD_FILE = re.compile(
    r"(package|deno|composer|tsconfig)\.json|package-lock\.json|pnpm-lock\.yaml|go\.(mod|sum)|pom\.xml|Gemfile"
    r"|(yarn|bun|deno|uv|poetry|Cargo|Gemfile|composer)\.lock|(Cargo|pyproject)\.toml|requirements\.txt|Makefile"
    r"|build\.(gradle(\.kts)?|sbt)|Package\.swift|mix\.exs|.+\.[cf]sproj"
)
_ENTRY_POINTS = {"index", "__init__", "__main__", "mod", "init"}
_MADE_BY_TOOLS = {"node_modules", "__pycache__", "venv", "target", "dist", "build", "obj", "vendor"}
_NEVER_COUNTS = re.compile(
    r"\..*|.*~|.*\.(log(\.\d+)?|py[co]|class|pid|tmp|sw[a-p]|tsbuildinfo)|.*-(wal|shm|journal)|nohup\.out"
)
_TOKEN = re.compile(r"[\w@~./-]+")
_WORD = re.compile(r"\w+")
_QUOTED = re.compile(r"""["'`]([\w-]+)(?=["'`])""")
_ANY_OF_A_SUFFIX = re.compile(r"""(?:["'`*}]|%s|\$\w{1,60})(\.\w+)(?![\w(])""")


def is_code(path: str) -> bool:
    if suffix := os.path.splitext(path)[1].lower():
        return suffix in _FAMILY
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(2) == b"#!"
    return False


class Mentions:
    """The `files` of the program that `command` starts in `folder`, and the `folders` that were searched for them.

    `may_count` is asked of each absolute path.
    """

    def __init__(self, command: Iterable[str], folder: str, may_count: Callable[[str], bool]) -> None:
        self.files: set[str] = set()
        self.folders = {folder}
        self._folder, self._may_count = folder, may_count
        self._whole_folders: set[str] = set()
        self._names: set[str] = set()
        self._words = {"src", "lib"}
        self._in_paths: set[str] = set()
        self._suffixes: set[str] = set()
        self._families: set[str] = set()
        self._texts: list[str] = []
        for argument in command:
            self._add_path(os.path.join(folder, argument), whole=False)
            self._read(argument, folder)
        self._arguments = self._names | self._words
        self._search()
        # A tool such as `npm start` or `cargo run` finds the code by itself.
        if not self._families and any(_BUILD_FILE.fullmatch(os.path.basename(file)) for file in self.files):
            for file in filter(is_code, self._beneath(folder)):
                self._add(file)
            self._search()

    def _search(self) -> None:
        known = -1
        while known != (known := len(self.files) + len(self.folders) + len(self._whole_folders)):
            for entry in [entry for folder in sorted(self.folders) for entry in _entries(folder)]:
                if entry.path in self.files or not self._may_count(entry.path):
                    continue
                if not entry.is_dir():
                    if self._is_mentioned(entry):
                        self._add(entry.path)
                elif _may_enter(entry) and entry.name in self._in_paths:
                    self._add_whole(entry.path)
                elif _may_enter(entry) and (entry.name in self._words or entry.name in self._names):
                    self.folders.add(entry.path)

    def _is_mentioned(self, file: os.DirEntry[str]) -> bool:
        name, (stem, suffix) = file.name, os.path.splitext(file.name)
        if name == ".env" or _BUILD_FILE.fullmatch(name) or (name.startswith(".") and name in self._names):
            return True
        if _NEVER_COUNTS.fullmatch(name):
            return False
        if name in self._names or (not _TOKEN.fullmatch(name) and any(name in text for text in self._texts)):
            return not is_report(file.path)
        if family := _FAMILY.get(suffix.lower()):
            inside = os.path.dirname(file.path) != self._folder
            imported = stem in self._words or stem in self._names or family in _PACKAGES
            runs = stem in self._arguments and not self._families
            return runs or (imported and family in self._families) or (inside and stem in _ENTRY_POINTS)
        required = suffix == ".json" and stem in self._in_paths
        return (suffix in self._suffixes or required) and not is_report(file.path)

    def _read(self, text: str, folder: str) -> None:
        self._texts.append(text)
        self._words.update(_WORD.findall(text))
        self._in_paths.update(_QUOTED.findall(text))
        self._suffixes.update(_ANY_OF_A_SUFFIX.findall(text))
        for token in set(_TOKEN.findall(text)):
            *folders, name = token.split("/")
            self._names.add(name.rstrip("."))
            self._words.update(folders)
            if folders and not token.startswith("//"):
                self._in_paths.add(name or folders[-1])
                # After `$DIR` or `__dirname +`, a path starts with a slash and is still the program's own.
                for base in {folder, self._folder}:
                    self._add_path(os.path.join(base, token.lstrip("/")), whole=True)
                self._add_path(os.path.expanduser(token) if token[0] in "~/" else "", whole=False)

    def _add_path(self, written: str, *, whole: bool) -> None:
        """A path that may be a file, a folder, or a module's name in a folder that is not searched yet."""
        if (
            not written
            or len(written) > 1000
            or "\0" in written
            or not self._may_count(path := os.path.normpath(written))
        ):
            return
        if os.path.isfile(path):
            if not (_NEVER_COUNTS.fullmatch(os.path.basename(path)) or is_report(path)):
                self._add(path)
        elif whole and os.path.isdir(path) and not f"{self._folder}/".startswith(f"{path.rstrip('/')}/"):
            if os.path.basename(path) not in _MADE_BY_TOOLS and not os.path.basename(path).startswith("."):
                self._add_whole(path)
        elif whole and os.path.isdir(above := os.path.dirname(path)) and self._may_count(above):
            self.folders.add(above)

    def _add_whole(self, folder: str) -> None:
        if folder not in self._whole_folders:
            self._whole_folders.add(folder)
            for file in self._beneath(folder):
                if not is_report(file):
                    self._add(file)

    def _beneath(self, folder: str) -> Iterator[str]:
        self.folders.add(folder)
        for entry in (entry for entry in _entries(folder) if self._may_count(entry.path)):
            if entry.is_dir():
                yield from self._beneath(entry.path) if _may_enter(entry) and not entry.is_symlink() else ()
            elif entry.is_file() and not _NEVER_COUNTS.fullmatch(entry.name):
                yield entry.path

    def _add(self, file: str) -> None:
        if file in self.files or not os.path.isfile(file):
            return
        self.files.add(file)
        if len(self.files) > MAX_FILES:
            raise BadInput(
                f"The app seems to use more than {MAX_FILES:,} files, such as {file}. Leave a folder out with "
                '`watch: ["!FOLDER"]`, or give the app a `version`.'
            )
        if is_code(file):
            self._families.add(_FAMILY.get(os.path.splitext(file)[1].lower(), "script"))
            self.folders.add(os.path.dirname(file))
            self._read(text_of(file), os.path.dirname(file))
        elif file.endswith(_SETTINGS) and not _BUILD_FILE.fullmatch(os.path.basename(file)):
            self._read(text_of(file, MAX_SETTINGS_BYTES), os.path.dirname(file))


def _may_enter(folder: os.DirEntry[str]) -> bool:
    return not folder.name.startswith(".") and folder.name not in _MADE_BY_TOOLS


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as found:
        return sorted(found, key=lambda entry: entry.name)
    return []


def text_of(file: str, most_bytes: int = _MAX_CODE_BYTES) -> str:
    """Nothing, if it is too long."""
    return _text_as_of(file, *found[:2]) if (found := stamp(file)) and found[1] <= most_bytes else ""


@functools.lru_cache(maxsize=512)
def _text_as_of(file: str, changed_ns: int, size: int) -> str:
    with contextlib.suppress(OSError):
        return Path(file).read_text("utf-8", "replace")
    return ""
