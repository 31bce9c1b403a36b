"""Each use of Prefect's internals, against the installed Prefect. A failure here means that Prefect changed."""

import ast
import asyncio
import inspect
import json
import logging
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from twoclocks.control import internals
from twoclocks.control.environment import server_environment

ROOT = Path(__file__).parents[2]
MODULE = ROOT / "src/twoclocks/control/internals.py"


def run_alone(function, env):
    """Prefect's queues and settings are global, so `function` gets a process of its own."""
    script = f"import asyncio\n{inspect.getsource(function)}\nasyncio.run({function.__name__}())"
    ran = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=240)
    assert ran.returncode == 0, ran.stderr


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def internal_uses(path):
    """In a file that imports Prefect: its private imports, and private names that the file did not make."""
    tree = ast.parse(path.read_text())
    names = [name for name in imported_names(tree) if name.split(".")[0] == "prefect"]
    uses = [name for name in names if "._" in name or name.startswith(("prefect.server", "prefect.cli."))]
    for node in ast.walk(tree) if names else ():
        private = isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr[1] != "_"
        if private and ast.unparse(node.value) not in ("self", "cls", "os"):
            uses.append(ast.unparse(node))
    return uses


def test_no_other_module_touches_them():
    sources = [path for part in ("src", "flows", "tasks", "blocks") for path in ROOT.glob(f"{part}/**/*.py")]
    found = {path: uses for path in sources if (uses := internal_uses(path))}
    assert found.pop(MODULE) and found == {}
    assert not any(name.startswith("twoclocks") for name in imported_names(ast.parse(MODULE.read_text())))


def test_our_worker_overrides_and_uses_no_private_name_of_prefects():
    from prefect.workers.process import ProcessWorker

    from twoclocks.control.worker import LeasedWorker

    theirs = {name for name in dir(ProcessWorker("pool")) if name.startswith("_") and name[1] != "_"}
    tree = ast.parse(inspect.getsource(LeasedWorker))
    ours = {getattr(node, "attr", None) or getattr(node, "name", None) for node in ast.walk(tree)}
    assert "_stop" in ours and not ours & theirs


def test_a_cached_result_is_one_that_prefect_reads(tmp_path):
    from prefect.filesystems import LocalFileSystem
    from prefect.results import ResultStore

    (tmp_path / "key").write_bytes(internals.cached_result("key", False))
    assert ResultStore(result_storage=LocalFileSystem(basepath=str(tmp_path))).read("key").result is False


def test_the_internal_logger_has_its_own_handler():
    from prefect.logging.configuration import setup_logging

    setup_logging()
    assert logging.getLogger(internals.INTERNAL_LOGGER).handlers


async def run_a_flow_on_shared_clients():
    import httpx
    from prefect import flow, get_client

    from twoclocks.control import internals
    from twoclocks.tasks.steps import FLOW_SETTINGS

    sent, blocked = [], []

    async def note(request: httpx.Request):
        sent.append(request.url.path)

    @flow(**FLOW_SETTINGS)
    async def clients():
        return get_client() is client, get_client(sync_client=True) is blocking

    client = get_client({"event_hooks": {"request": [note]}})
    blocking = get_client({"event_hooks": {"request": [blocked.append]}}, sync_client=True)
    async with internals.sharing(client, blocking):
        assert await clients() == (True, True)
    assert "/api/flow_runs/" in sent and blocked == []


def test_a_flow_uses_the_shared_client_and_never_asks_the_blocking_one(prefect_server, tmp_path):
    env = os.environ | prefect_server.client_settings() | {"PREFECT_HOME": str(tmp_path)}
    run_alone(run_a_flow_on_shared_clients, env)


async def queue_events_and_send_them():
    import os
    import sys

    from prefect.events import emit_event

    from twoclocks.control import internals

    for _ in range(50):
        emit_event("e", {"prefect.resource.id": "r"})
    answers = os.environ["ANSWERS"] == "yes"
    assert answers or 49 <= internals.queued_events() <= 50
    assert await asyncio.to_thread(internals.send_queued, lambda: 60 if answers else 0) is answers
    assert "prefect.server.api.server" not in sys.modules
    os._exit(0)


def test_queued_events_are_counted_and_sent(prefect_server, tmp_path):
    env = os.environ | prefect_server.client_settings() | {"PREFECT_HOME": str(tmp_path)}
    run_alone(queue_events_and_send_them, env | {"ANSWERS": "yes"})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/api"
        run_alone(queue_events_and_send_them, env | {"ANSWERS": "no", "PREFECT_API_URL": url})


async def deploy_the_file_at_home():
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.settings import get_current_settings
    from prefect.workers.process import ProcessWorker
    from rich.console import Console

    from twoclocks.control import internals

    (entry,), steps = internals.read_deployments(get_current_settings().home / "prefect.yaml", Console())
    template = ProcessWorker.get_default_base_job_template()
    async with get_client() as client:
        await client.create_work_pool(WorkPoolCreate(name="mine", type="process", base_job_template=template))
        await internals.write_deployment(client, entry, steps, Console())


def test_a_deployment_is_read_and_written(cli):
    entry = {"name": "mine", "entrypoint": "twoclocks.flows.resume.resume", "work_pool": {"name": "mine"}}
    (cli.folder / "prefect.yaml").write_text(json.dumps({"pull": [], "deployments": [entry]}))
    run_alone(deploy_the_file_at_home, os.environ | cli.env | {"PREFECT_HOME": str(cli.folder)})
    assert cli.api("/deployments/name/resume/mine")["entrypoint"] == entry["entrypoint"]


async def flood_a_server_with_a_stalled_consumer():
    import os
    import socket

    import uvicorn
    from prefect.events import Event
    from prefect.events.clients import PrefectEventsClient
    from prefect.server.utilities.messaging import create_consumer

    from twoclocks.control import internals
    from twoclocks.control.server import prefect_app, server_config

    app = await asyncio.to_thread(prefect_app, embedded=True)
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(server_config(app))
    heard, handled, released = [], [], asyncio.Event()

    async def stall(message):
        await released.wait()
        handled.append(message)

    async def send(count):
        async with PrefectEventsClient(f"http://127.0.0.1:{listener.getsockname()[1]}/api") as client:
            for _ in range(count):
                await client.emit(Event(event="e", resource={"prefect.resource.id": "r"}))

    async def until(check):
        async with asyncio.timeout(120):
            while not check():
                await asyncio.sleep(0.01)

    running = [asyncio.create_task(server.serve([listener]))]
    running.append(asyncio.create_task(create_consumer("events").run(stall)))
    running.append(internals.listen_to_events(lambda name, data: heard.append((name, data))))
    await until(lambda: server.started)
    await send(1)
    await until(lambda: heard)
    assert heard[0][0] == "e" and '"prefect.resource.id":"r"' in heard[0][1]
    drained = asyncio.create_task(internals.events_handled())
    await asyncio.sleep(0.1)
    assert not drained.done(), "one event is still being handled"

    running.append(asyncio.create_task(send(11_000)))
    await until(lambda: internals.unhandled_events() >= 5000)
    await asyncio.sleep(0.5)
    assert internals.unhandled_events() < 5010
    released.set()
    await until(lambda: len(handled) == len(heard) == 11_001 and drained.done())
    os._exit(0)


@pytest.mark.usefixtures("embedded_cli")
def test_a_server_that_is_behind_makes_senders_wait_and_loses_no_event(tmp_path):
    (tmp_path / "home/prefect/prefect.version").write_text("older")
    off = {f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in ("TRIGGERS", "EVENT_PERSISTER")}
    env = server_environment("a:b") | off | {"PREFECT_API_AUTH_STRING": "a:b"}
    run_alone(flood_a_server_with_a_stalled_consumer, env)
    assert (tmp_path / "home/prefect/prefect.version").read_text() != "older"
