"""Whether a sweep's own code would reach a worker, and by what name."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.masking import is_dotenv
from twoclocks.scoring.python import Python
from twoclocks.sweep.make_variant import Variant
from twoclocks.sweep.spec import SweepSpec
from twoclocks.usercode.code import UserCode
from twoclocks.usercode.digests import apps_note
from twoclocks.usercode.imports import is_installed
from twoclocks.usercode.reads import project_top
from twoclocks.variants.command import CommandVariant


def portable(
    spec: SweepSpec, root: Path, pull_steps: list[Any], made: Mapping[str, Variant] | None = None
) -> SweepSpec:
    """The sweep with its files named as a worker finds them. Its variants must have been `made`."""

    def moved(holder: Any, *fields: str) -> Any:
        own = {name: code for name in fields if isinstance(code := getattr(holder, name), UserCode)}
        update: dict[str, Any] = {
            name: code.model_copy(update={"ref": _ref(code, pull_steps)}) for name, code in own.items()
        }
        if holder.watch and _clones(pull_steps):
            update["watch"] = tuple(
                "!" * glob.startswith("!") + _from_the_top(root, glob.removeprefix("!"))
                for glob in holder.watch
            )
        return holder.model_copy(update=update)

    variants = {name: moved(variant, "function", "on_lost") for name, variant in spec.variants.items()}
    for name, command in (made or {}).items():
        if isinstance(command, CommandVariant):
            _check_command(name, command, pull_steps)
            if _clones(pull_steps):
                variants[name] = variants[name].model_copy(
                    update={"folder": _from_the_top(root, variants[name].folder)}
                )
    spec = spec.with_scorers(lambda one: moved(one, "function") if isinstance(one, Python) else one)
    return spec.model_copy(update={"variants": variants})


def _from_the_top(root: Path, path: str) -> str:
    return os.path.normpath(root.resolve().relative_to(project_top(root.resolve())) / path)


def _check_command(name: str, command: CommandVariant, pull_steps: list[Any]) -> None:
    files = [file for file in (command.files.files if command.files else ()) if not is_dotenv(str(file))]
    own = [file for file in files if not _git(file.parent, "check-ignore", "--", file.name)]
    if own and (remedy := _remedy(own[0], own, pull_steps)):
        raise BadInput(f"The command of {name} would not reach a worker. {remedy}")


def _clones(pull_steps: list[Any]) -> list[dict[str, Any]]:
    return [given or {} for step in pull_steps for name, given in step.items() if "git_clone" in name]


def _ref(code: UserCode, pull_steps: list[Any]) -> str:
    ref, file = code.ref, code.file
    place, _, function = ref.rpartition(":")
    is_module = not place.endswith(".py")
    if file is None or (is_module and is_installed(file)):
        return ref
    if remedy := _remedy(file, code.files, pull_steps):
        raise BadInput(f"{ref} would not reach a worker. {remedy}")
    if not _clones(pull_steps):
        return ref
    path = file.relative_to(project_top(file.parent))
    if is_module and path.with_suffix("").as_posix().removesuffix("/__init__") != place.replace(".", "/"):
        raise BadInput(
            f"{ref} would not reach a worker. A worker imports from the top of your repository. "
            "Name it as file.py:function."
        )
    return ref if is_module else f"{path.as_posix()}:{function}"


def _remedy(file: Path, used: list[Path], pull_steps: list[Any]) -> str | None:
    """What it would take for a worker to get this file and those that it uses, if anything."""
    if not pull_steps:
        return "Add a `pull` step for your repository to prefect.yaml, or install it as a package on both."
    if not (clones := _clones(pull_steps)):
        return None
    if not (top := _git(file.parent, "rev-parse", "--show-toplevel")):
        return f"Workers clone your repository: commit {file} and push it."
    if unpushed := _unpushed(Path(top).resolve(), file, used, clones):
        branches = " or ".join(str(clone["branch"]) for clone in clones if clone.get("branch"))
        return (
            f"Workers clone your repository: commit {unpushed} and push it{branches and f' to {branches}'}."
        )
    return None


def _unpushed(top: Path, file: Path, used: list[Path], clones: list[dict[str, Any]]) -> Path | None:
    """The file, or one of the repository's that it uses, if a worker would get another text of it."""
    own = [
        path
        for path in used
        if path.is_relative_to(top) and not is_installed(path) and not apps_note(str(path))
    ]
    # Until the function has run, nobody knows what its calls read. A tracked file that its code names is likely.
    code = "".join(path.read_text("utf-8", "replace") for path in own if path.suffix == ".py")
    tracked = [top / name for name in (_git(top, "ls-files", "-z") or "").split("\0") if name]
    named = [path for path in tracked if f'{path.name}"' in code or f"{path.name}'" in code]
    own += [path for path in named if path.is_file() and not apps_note(str(path))]
    revisions = [revision for clone in clones for revision in _cloned(top, clone)]
    # An ignored file is never stale on a worker: a pull step makes it, or its import fails.
    for path in [file, *(path for path in own if not _git(path.parent, "check-ignore", "--", path.name))]:
        pushed = {_object_at(top, revision, path) for revision in revisions}
        if _git(path.parent, "hash-object", "--", path.name) not in pushed - {None}:
            return path
    return None


def _object_at(top: Path, revision: str, path: Path) -> str | None:
    """The id of the path's content in a revision, through any submodule on the way."""
    inner = next(
        (f for f in path.parents if f != top and f.is_relative_to(top) and (f / ".git").exists()), top
    )
    pinned = revision if inner == top else _object_at(top, revision, inner)
    return pinned and _git(inner, "rev-parse", f"{pinned}:{path.relative_to(inner).as_posix()}")


def _cloned(top: Path, clone: dict[str, Any]) -> list[str]:
    """This repository's names for what the pull step checks out."""
    wanted = str(clone.get("commit_sha") or clone.get("branch") or "HEAD")
    if "{{" in wanted:  # Only the worker fills it in.
        return ["@{upstream}"]
    if clone.get("commit_sha"):
        return [wanted]
    found = _git(
        top, "for-each-ref", "--format=%(refname)", f"refs/remotes/*/{wanted}", f"refs/tags/{wanted}"
    )
    return (found or ("@{upstream}" if wanted == "HEAD" else "")).split()


def _git(folder: Path, *words: str) -> str | None:
    try:
        done = subprocess.run(["git", *words], cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
