"""The files that an app reads, as far as its strings or its `watch` globs name them."""

import fnmatch
import glob
import hashlib
import itertools
import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from twoclocks.errors import BadInput
from twoclocks.home import home
from twoclocks.masking import is_secret_variable
from twoclocks.usercode.mentions import Mentions
from twoclocks.usercode.written import apps_note, digest_of, note_write, open_for_writing

MAX_FOLDER_FILES = 5_000
MAX_FOLDER_BYTES = 256 * 2**20
MAX_CONFIG_BYTES = 256 * 2**10

_CONFIG_SUFFIXES = {".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".j2", ".jinja", ".jinja2"}
_LOG = re.compile(r".*\.log(\.[\d_-]+)?")
_LITTER = re.compile(r"\..*|.*~|.*\.pyc")
_DOT_ENV = re.compile(r".*\.env|\.env\..*")
_FILE_GLOB = re.compile(r".*\*.*\.\w+|[\w./-]*\w/[\w./*-]*\*")
_TOKEN = re.compile(r"[\w./*-]+")
_SWEEP_FILE = re.compile(r"^(?:variants|matrix):", re.MULTILINE)

Globs = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
"""The `watch` setting: one glob or a list, from the sweep's folder."""


@dataclass(frozen=True)
class Watching:
    """What a sweep says about an app's files: more `globs` to watch, and the name of its own `case_file`."""

    globs: tuple[str, ...] = ()
    case_file: str = ""


class Files:
    """The files that an app depends on. `digests` has each by its real path.

    A string is looked up in the sweep's folder, the working folder, and each folder of code and those above it
    in the project. Such a folder holds reports and much else, so in it only files that are named count.
    """

    def __init__(self, root: Path, watching: Watching, code_folders: Iterable[Path] = ()) -> None:
        self.digests: dict[Path, str] = {}
        self._root, self._case_file = root.resolve(), Path(watching.case_file).name
        self._open = open_for_writing()
        self._named: set[Path] = set()
        self._folders: set[Path] = set()
        self._globs: set[str] = set()
        self._bases = {self._root, Path.cwd()}
        for folder in code_folders:
            top = project_top(folder, self._root)
            self._bases |= {above for above in (folder, *folder.parents) if above.is_relative_to(top)}
            self._bases.add(folder.parent)
        shared = [*self._bases, Path.home().resolve(), Path(tempfile.gettempdir()).resolve()]
        self._mixed = {above for folder in shared for above in (folder, *folder.parents)}
        for pattern in watching.globs:
            self._watch(pattern)

    def covers(self, file: Path) -> bool:
        """Whether the file would count if it existed."""
        return (
            not self._named.isdisjoint([file, *file.parents])
            or not self._folders.isdisjoint(file.parents)
            or any(fnmatch.fnmatchcase(str(file), pattern) for pattern in self._globs)
        )

    def add_mentioned(self, mentions: Mentions) -> None:
        """Add what the strings name, and then what the configuration files among those name."""
        known = Mentions()
        known |= mentions
        read: set[Path] = set()
        while True:
            self._look_up(known)
            size = len(known.words), len(known.keys)
            for file in self.digests.keys() - read:
                read.add(file)
                for token in _tokens_in(file):
                    known.add(token, as_key=token.isidentifier())
            if size == (len(known.words), len(known.keys)):
                return

    def _look_up(self, known: Mentions) -> None:
        """A folder that a string names is searched in turn.

        All of it counts if nothing in it is named, or if the code may pick any of its files.
        """
        places, spelt = list(self._bases), known.words | known.keys
        searched, listed = set(places), set[Path]()
        for place in places:
            named = self._add_matches(place, known, spelt)
            for word in spelt:
                path = os.path.join(place, os.path.expanduser(word))
                if word.startswith(("/", "~", "..")) and place not in self._bases:
                    continue
                if not os.path.isdir(path):
                    named |= self._add_if_named(path)
                elif word in known.words and (folder := Path(os.path.realpath(path))) != place:
                    named = True
                    if known.may_read_any_file_in(word):
                        listed.add(folder)
                    if folder not in searched and not _is_tooling(folder):
                        searched.add(folder)
                        places.append(folder)
            if not named:
                listed.add(place)
        for folder in (listed & searched) - self._mixed:
            self._add_folder(folder)

    def _add_if_named(self, path: str) -> bool:
        """What does not exist yet may be a file or a folder that the app is about to make."""
        if _LOG.fullmatch(path):
            return False
        exists = os.path.isfile(path)
        file = Path(
            os.path.realpath(path) if os.path.isdir(os.path.dirname(path)) else os.path.normpath(path)
        )
        self._named.add(file)
        return exists and self._add(file)

    def _add_matches(self, place: Path, known: Mentions, spelt: set[str]) -> bool:
        """Add the files that globs and templates match. True if there are any."""
        matched = False
        for pattern in filter(_FILE_GLOB.fullmatch, known.words | known.templates):
            full = os.path.join(glob.escape(str(place)), pattern)
            full = os.path.normpath(re.sub(r"\*\*/\*?", "*", full))
            if "*" not in full:
                continue
            self._globs.add(full)
            folder = Path(os.path.realpath(re.sub(r"[^/]*\*.*", "", full)))
            if not folder.is_dir() or folder == folder.parent or _is_tooling(folder):
                continue
            is_mixed = folder in self._mixed
            deep = "**" in pattern or ("rglob" in known.names and not is_mixed)
            # Beside reports, `f"{name}.txt"` stands only for the names that the code spells out.
            vague = is_mixed and pattern not in known.words and not re.search(r"[^\W_]", Path(full).stem)
            for file in self._few_files(folder) if deep else map(Path, glob.glob(full)):
                if fnmatch.fnmatchcase(str(file), full) and (not vague or file.stem in spelt):
                    matched |= self._add_unnamed(file)
        return matched

    def _add_folder(self, folder: Path) -> None:
        if folder not in self._folders:
            self._folders.add(folder)
            for file in self._few_files(folder):
                if file.suffix != ".py":  # A module counts when it is imported.
                    self._add_unnamed(file)

    def _few_files(self, folder: Path) -> list[Path]:
        """The folder's files, or none if there are too many to read for every sweep."""
        files = list(itertools.islice(_walk(folder), MAX_FOLDER_FILES + 1))
        if len(files) > MAX_FOLDER_FILES or sum(file.stat().st_size for file in files) > MAX_FOLDER_BYTES:
            warnings.warn(
                f"{folder} is too large to check for edits. List what the function reads there under `watch`.",
                stacklevel=1,
            )
            return []
        return files

    def _watch(self, pattern: str) -> None:
        full = os.path.normpath(os.path.join(glob.escape(str(self._root)), os.path.expanduser(pattern)))
        if not (found := [Path(name) for name in glob.glob(re.sub(r"\*\*.*", "", full) or full)]):
            raise BadInput(f"`watch`: nothing matches {pattern!r} in {self._root}. Correct or remove it.")
        self._globs |= {full, full.replace("**/", ""), f"{full}/*"}
        for path in found:
            if not glob.has_magic(pattern) and (digest := digest_of(path)):
                self.digests[path.resolve()] = digest
            elif not (path.is_dir() and _is_tooling(path)):
                for file in filter(self.covers, _walk(path) if path.is_dir() else [path]):
                    self._add_unnamed(file)

    def _add_unnamed(self, file: Path) -> bool:
        """A file that only a folder or a glob brings in may be litter, or one of the sweep's own."""
        if _LITTER.fullmatch(file.name) or _LOG.fullmatch(file.name) or file.name == self._case_file:
            return False
        if file.suffix in (".yaml", ".yml") and _SWEEP_FILE.search(_short_text(file)):
            return False
        return self._add(file.resolve())

    def _add(self, file: Path) -> bool:
        if file in self.digests:
            return True
        if self._open.get(file) == os.O_RDWR:
            note_write(file)
        if note := apps_note(file):
            digest = note["before"]
        elif file in self._open or file.parts[1] in ("proc", "sys"):
            digest = None
        else:
            digest = _settings_digest(file) if _DOT_ENV.fullmatch(file.name) else digest_of(file)
        if digest:
            self.digests[file] = digest
        return bool(digest)


def project_top(folder: Path, root: Path) -> Path:
    """The top of the git checkout that holds the folder, or else the sweep's folder if that holds it."""
    checkouts = (above for above in (folder, *folder.parents) if os.path.exists(above / ".git"))
    return next(checkouts, root if folder.is_relative_to(root) else folder)


def _is_tooling(folder: Path) -> bool:
    """A folder of git, a cache, packages, a ledger or the twoclocks home."""
    return (
        folder.name in (".git", ".pytest_cache", "__pycache__", "node_modules", "site-packages")
        or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"))
        or folder.is_relative_to(home().resolve())
        or any(folder.glob("sweeps/*/*.parquet"))
    )


def _walk(folder: Path) -> Iterator[Path]:
    for above, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and not _is_tooling(Path(above, name))]
        yield from filter(os.path.isfile, (Path(above, name) for name in names))


def _short_text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace") if file.stat().st_size <= MAX_CONFIG_BYTES else ""
    except OSError:
        return ""


def _tokens_in(file: Path) -> list[str]:
    """What a configuration file, a template or a file of one word may name."""
    if apps_note(file):
        return []
    text = _short_text(file)
    return _TOKEN.findall(text) if file.suffix in _CONFIG_SUFFIXES or _TOKEN.fullmatch(text.strip()) else []


def _settings_digest(file: Path) -> str | None:
    """The digest of a `.env` file without its secrets, so that a new key is no edit."""
    settings = re.findall(r"^(?:export +)?(\w+) *=(.*)", _short_text(file), re.MULTILINE)
    kept = [(name, value.strip()) for name, value in settings if not is_secret_variable(name)]
    return hashlib.sha256(ascii(kept).encode()).hexdigest() if kept else None
