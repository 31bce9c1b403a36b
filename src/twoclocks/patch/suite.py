"""Running the user's test command on a scratch copy, with the tools and packages that it needs."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from twoclocks.errors import BadInput
from twoclocks.patch.git import Pinned
from twoclocks.patch.job import PatchJob
from twoclocks.sandbox.process import CodeLimits, CodeResult
from twoclocks.sandbox.runner import Runner
from twoclocks.sandbox.tools import search_path

_ENVIRONMENTS = (".venv", "venv")


def _holds_packages(path: Path) -> bool:
    return path.name == "node_modules" or path.name.startswith("@")


class Suite:
    """The user's test command, with the guarded runner that runs it."""

    def __init__(self, pinned: Pinned, job: PatchJob, hidden: Sequence[Path]) -> None:
        self._command, self._tree = job.test, pinned.tree
        tree, tracked = pinned.tree, {path.partition("/")[0] for path in pinned.modes}
        self._borrowed = [
            tree / name
            for name in (*_ENVIRONMENTS, "node_modules")
            if tree and name not in tracked and (tree / name).is_dir()
        ]
        words = re.findall(r"[^\s;&|()\"'=]+", os.path.expandvars(job.test))
        programs = [shutil.which(os.path.expanduser(w)) for i, w in enumerate(words) if not i or w[0] in "/~"]
        self._prefixes = [
            *(Path(p).parents[1] for p in programs if p and p[0] == "/" and Path(p).parent.name == "bin"),
            *(Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)),
            *(path for path in self._borrowed if path.name in _ENVIRONMENTS),
        ]
        readable = [Path(path).expanduser().absolute() for path in job.read]
        if missing := [path for path in readable if not os.path.exists(path)]:
            raise BadInput(f"--read {missing[0]} does not exist.")
        readable += [path for path in self._borrowed if path.name not in _ENVIRONMENTS]
        self.runner = Runner(
            job.run_as,
            allow_unsandboxed=job.allow_unsandboxed,
            prefixes=self._prefixes,
            readable=readable,
            hidden=[*hidden, *([tree] if tree else [])],
        )

    async def check_command(self, folder: Path) -> None:
        """Refuse a program that the runner cannot find, before a model is paid for a patch."""
        if program := re.match(r"\s*([\w.+-]+)(\s|$)", self._command):
            argv = ["/bin/sh", "-c", 'command -v "$0"', program[1]]
            if not (await self.runner.run(argv, folder, CodeLimits(60))).passed:
                raise BadInput(
                    f"--test starts with {program[1]}, which the guarded runner cannot find. "
                    "Activate the environment that has it, or give its full path."
                )

    async def run(self, copy: Path, limits: CodeLimits, umask: int | None = None) -> CodeResult:
        for path in self._borrowed:
            if not os.path.lexists(copy / path.name):
                self._lend(path, copy)
        command, env = self._command, {}
        if self._tree:
            command = re.sub(
                rf"(?<![\w./-]){re.escape(str(self._tree))}(?![\w.-])", lambda _: str(copy), command
            )
        if roots := self._import_roots():
            env["PYTHONPATH"] = os.pathsep.join(str(copy / root) for root in roots)
        return await self.runner.run(["/bin/sh", "-c", command], copy, limits, env=env, umask=umask)

    def _lend(self, path: Path, copy: Path) -> None:
        """Link a borrowed path into the copy. A workspace's link in `node_modules` leads to the patched package."""
        assert self._tree is not None
        place = copy / path.relative_to(self._tree)
        if path.parent == self._tree and path.name in _ENVIRONMENTS:
            place.symlink_to(self.runner.translate(str(path / "bin")).removesuffix("/bin"))
        elif package := self._workspace_package(path):
            place.symlink_to(copy / package)
        elif _holds_packages(path) and any(
            map(self._workspace_package, [*path.glob("*"), *path.glob("@*/*")])
        ):
            place.mkdir()
            for entry in path.iterdir():
                self._lend(entry, copy)
        else:
            place.symlink_to(self.runner.translate(str(path)))

    def _workspace_package(self, path: Path) -> Path | None:
        """Where in the user's tree a link from `node_modules` leads, if it is to the project's own code."""
        if self._tree and path.is_symlink() and (target := path.resolve()).is_relative_to(self._tree):
            package = target.relative_to(self._tree)
            return None if "node_modules" in package.parts else package
        return None

    def _import_roots(self) -> list[Path]:
        """Where Python finds the user's tree, as after `pip install -e`. The copy must take that place."""
        if (tree := self._tree) is None:
            return []
        found = [
            Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
        ]
        prefixes = [
            *self._prefixes,
            Path(sys.prefix),
            Path.home() / ".local",
            *(f.parent for f in search_path()),
        ]
        for packages in (
            p for prefix in dict.fromkeys(prefixes) for p in prefix.glob("lib/python*/site-packages")
        ):
            for file in filter(os.path.isfile, [*packages.glob("*.pth"), *packages.glob("__editable__*.py")]):
                text = file.read_text(errors="replace")
                found += [Path(line).resolve() for line in re.findall(r"(?m)^/.*", text)]
                found += [
                    Path(package).resolve().parent for package in re.findall(r"'\w+': '(/[^']+)'", text)
                ]
        return [path.relative_to(tree) for path in dict.fromkeys(found) if path.is_relative_to(tree)]
