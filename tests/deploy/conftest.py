"""The control plane and its workers run from a built wheel, not from this checkout."""

import compileall
import contextlib
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from commands import Commands
from fleet import Plane

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The environment in which `twoclocks` is the wheel's."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("src", "flows", "tasks", "blocks", "data"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("dist/*.whl"))).extractall(folder / "site")
    compileall.compile_dir(folder / "site", quiet=1)  # As pip would, or each process may compile it anew.
    env = {"PYTHONPATH": str(folder / "site")}
    where = [sys.executable, "-c", "import twoclocks.flows as flows; print(flows.__file__)"]
    assert subprocess.check_output(where, env=env, text=True).startswith(env["PYTHONPATH"])
    return env


@pytest.fixture(scope="session")
def start_plane(wheel):
    with contextlib.ExitStack() as stack:

        def start(folder, *words, port=0, env=None):
            plane = Plane(folder, *words, port=port, env=wheel | (env or {}))
            stack.callback(lambda: plane.process.poll() is None and plane.kill())
            return plane

        yield start


@pytest.fixture(scope="session")
def plane(start_plane, used_before, tmp_path_factory):
    """Its own schedules are off, so that the time of day decides nothing."""
    folder = tmp_path_factory.mktemp("up")
    used_before(folder / "home")
    plane = start_plane(folder, env={"GATE": "gate-0123456789"})
    for flow in ("resume", "probe"):
        deployment = plane.deployment(flow)
        (schedule,) = deployment["schedules"]
        assert schedule["active"] and schedule["schedule"]["cron"]
        plane.api(f"/deployments/{deployment['id']}/schedules/{schedule['id']}", {"active": False}, "PATCH")
    return plane


@pytest.fixture
def laptop(plane, wheel, tmp_path):
    """Commands with the control plane's home, which find it by themselves."""
    with Commands(tmp_path) as commands:
        commands.env |= wheel | {"TWOCLOCKS_HOME": str(plane.folder / "home")}
        commands.ledger = Path(plane.ledger)
        yield commands


@pytest.fixture
def start_worker(wheel, tmp_path):
    """Each has an empty folder, its own home, and no key."""
    workers = []

    def start(plane, *words, env=None):
        workers.append(plane.worker(tmp_path / f"worker-{len(workers)}", *words, env=wheel | (env or {})))
        return workers[-1]

    yield start
    for worker in workers:
        if worker.process.poll() is None:
            worker.kill()
