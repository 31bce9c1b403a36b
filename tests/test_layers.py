"""Imports point one way, context variables are few, and Prefect never retries."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

# A package imports only those on later lines. The first lines may use Prefect.
WITH_PREFECT = ["cli", "api", "control", "flows", "tasks", "blocks", "control.internals"]
LOGIC = """
    catalogue drill patch promptfoo view
    probe
    report
    sweep
    gateway
    scoring variants
    triage replay
    results calls usercode sandbox
    cases providers ledger
    settings
"""
LAYERS = [[package] for package in WITH_PREFECT] + [line.split() for line in LOGIC.strip().splitlines()]
RANKS = {package: rank for rank, layer in enumerate(LAYERS) for package in layer}
ROOT = Path(__file__).parents[1]
SOURCES = {path: path.relative_to(ROOT / "src/twoclocks") for path in ROOT.glob("src/twoclocks/**/*.py")}
SOURCES |= {
    p: p.relative_to(ROOT) for part in ("flows", "tasks", "blocks") for p in ROOT.glob(f"{part}/*.py")
}


def package_of(module):
    """None for the small modules beside the packages, such as `errors`, which any may import."""
    return next((name for name in sorted(RANKS, reverse=True) if f"{module}.".startswith(f"{name}.")), None)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way_and_the_logic_never_imports_prefect():
    wrong = []
    for path, inside in SOURCES.items():
        own = package_of(".".join(inside.with_suffix("").parts))
        assert own or len(inside.parts) == 1, f"{inside} has no place in the order"
        for name in imports(path) if not inside.parts[0].startswith("__") else ():
            top, _, module = name.partition(".")
            other = package_of(module) if top == "twoclocks" else None
            upward = other not in (None, own) and RANKS[other] <= RANKS.get(own, len(LAYERS))
            if upward or (top == "prefect" and own not in WITH_PREFECT):
                wrong.append(f"{inside} imports {name}")
    assert len(SOURCES) > 100
    assert wrong == []


def test_steps_pass_values_and_there_are_three_context_variables_at_most():
    made = [
        f"{inside}:{node.lineno}"
        for path, inside in SOURCES.items()
        if "ContextVar" in (text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call) and re.match(r"(contextvars\.)?ContextVar\b", ast.unparse(node.func))
    ]
    assert 1 <= len(made) <= 3, made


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


@pytest.mark.servers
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
