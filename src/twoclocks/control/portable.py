"""Whether a sweep's own Python would reach a worker, and by what name."""

import importlib.util
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.scoring.python import Python
from twoclocks.sweep.spec import SweepSpec
from twoclocks.usercode import UserCode

_INSTALLED = [Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib")]


def portable(spec: SweepSpec, root: Path, pull_steps: list[Any]) -> SweepSpec:
    """The sweep with its files named as a worker finds them. Its code must have been loaded."""

    def moved(holder: Any, *fields: str) -> Any:
        own = {name: code for name in fields if isinstance(code := getattr(holder, name), UserCode)}
        return holder.model_copy(
            update={
                n: code.model_copy(update={"ref": _ref(code.ref, root, pull_steps)})
                for n, code in own.items()
            }
        )

    variants = {name: moved(variant, "function", "on_lost") for name, variant in spec.variants.items()}
    scorer = moved(spec.scorer, "function") if isinstance(spec.scorer, Python) else spec.scorer
    return spec.model_copy(update={"variants": variants, "scorer": scorer})


def _ref(ref: str, root: Path, pull_steps: list[Any]) -> str:
    def refusal(remedy: str) -> BadInput:
        return BadInput(f"{ref} would not reach a worker. {remedy}")

    place, _, function = ref.rpartition(":")
    module = None if place.endswith(".py") else importlib.util.find_spec(place)
    file = Path(module.origin or "").resolve() if module else (root / place).resolve()
    if module and (not module.has_location or any(map(file.is_relative_to, _INSTALLED))):
        return ref
    if not pull_steps:
        raise refusal(
            "Add a `pull` step for your repository to prefect.yaml, or install it as a package on both."
        )
    if not any("git_clone" in name for step in pull_steps for name in step):
        return ref
    top = _git(file.parent, "rev-parse", "--show-toplevel")
    pushed = _git(file.parent, "rev-parse", f"@{{upstream}}:./{file.name}")
    if not top or not pushed or pushed != _git(file.parent, "hash-object", "--", file.name):
        raise refusal(f"Workers clone your repository: commit {file} and push it.")
    path = file.relative_to(Path(top).resolve())
    if module and path.with_suffix("").as_posix().removesuffix("/__init__") != place.replace(".", "/"):
        raise refusal("A worker imports from the top of your repository. Name it as file.py:function.")
    return ref if module else f"{path.as_posix()}:{function}"


def _git(folder: Path, *words: str) -> str | None:
    try:
        done = subprocess.run(["git", *words], cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
