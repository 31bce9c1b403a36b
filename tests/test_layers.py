"""Imports point one way, and Prefect never retries."""

import ast
import os
import subprocess
import sys
from pathlib import Path

ORDER = ["cli", "api", "control", "flows", "tasks", "blocks"]
ROOT = Path(__file__).parents[1]


def rank(package):
    return ORDER.index(package) if package in ORDER else len(ORDER)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way_and_the_logic_never_imports_prefect():
    sources = {path: path.relative_to(ROOT / "src/twoclocks") for path in ROOT.glob("src/twoclocks/**/*.py")}
    sources |= {path: path.relative_to(ROOT) for part in ORDER[-3:] for path in ROOT.glob(f"{part}/*.py")}
    wrong = []
    for path, inside in sources.items():
        layer = inside.parts[0].removesuffix(".py")
        # It imports nothing of ours, so any layer that may use Prefect may use it.
        allowed = ("twoclocks.control.internals",) if layer in ORDER else ()
        for top, package, *_ in (f"{n}.".split(".") for n in imports(path) if not n.startswith(allowed)):
            upward = top == "twoclocks" and rank(package) < rank(layer) and not layer.startswith("__")
            if upward or (top == "prefect" and layer not in ORDER):
                wrong.append(f"{inside} imports {top}.{package}")
    assert len(sources) > 100
    assert wrong == []


def test_help_and_reading_commands_load_nothing_slow():
    script = """
import sys
from twoclocks import cli
for command in cli.COMMANDS:
    cli._parser(command)
assert not {"pandas", "pyarrow", "pydantic", "httpx"} & sys.modules.keys(), "help is slow"
import twoclocks.results.summary, twoclocks.results.audit, twoclocks.calls.spend
assert "prefect" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


def test_no_task_or_flow_retries_whatever_prefects_defaults_say(tmp_path):
    script = """
import importlib, pkgutil, prefect, twoclocks.flows, twoclocks.tasks
for package in (twoclocks.flows, twoclocks.tasks):
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, prefect.Task | prefect.Flow):
                print(value.retries)
print(twoclocks.tasks.steps.named_task("step", titled=False).retries, twoclocks.tasks.unit.unit_task(None).retries)
"""
    env = {
        "PREFECT_TASKS_DEFAULT_RETRIES": "3",
        "PREFECT_FLOWS_DEFAULT_RETRIES": "3",
        "PREFECT_HOME": str(tmp_path),
    }
    found = subprocess.check_output([sys.executable, "-c", script], env=os.environ | env, text=True).split()
    assert (set(found), len(found) == 8) == ({"0"}, True)
