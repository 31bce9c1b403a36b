"""What a worker's token opens. The tests are the worker, so they can ask for what no honest one would."""

import asyncio
import contextlib
import json
import re
import uuid
from dataclasses import replace

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from fleet import until
from lost_worker import KEY, submit
from twoclocks.clock import Clock
from twoclocks.errors import LedgerError
from twoclocks.ledger.http import HttpStore
from twoclocks.ledger.log import Log, LogState
from twoclocks.ledger.spend import account_folder
from twoclocks.ledger.sweeps import PlanRecord, ScheduledRecord, sweep_files

POOL = "/api/work_pools/twoclocks"
LISTED = {
    *("GET /api/health", "GET /api/hello", "GET /api/admin/version", f"GET {POOL}"),
    *(f"POST {POOL}/workers/heartbeat", f"POST {POOL}/get_scheduled_flow_runs", "POST /api/logs/"),
    *("GET /api/work_queues/ID", "GET /api/flows/ID", "GET /api/deployments/ID"),
    *("GET /api/deployments/ID/schedules", "GET /api/flow_runs/ID", "PATCH /api/flow_runs/ID"),
    *("PATCH /api/flow_runs/ID/labels", "POST /api/flow_runs/ID/set_state", "POST /api/flow_runs/filter"),
}
"""The rest of what a token may use needs a body that names its run, or a drill."""


class Hands:
    """A token, with a keyed run that it has taken."""

    def __init__(self, plane, token, run, url):
        self.token = token
        self.run, self.store = run, HttpStore(plane.url, token)
        self.http = httpx.Client(
            base_url=plane.url, auth=tuple(token.split(":")), timeout=60, trust_env=False
        )
        assert self.move("PENDING") == self.move("RUNNING") == "ACCEPT"
        self.plan, *self.units = sweep_files(self.store, "mine").records()
        spec = self.plan.detail["spec"]
        told = self.store.ask(f"/runs/{run}/endpoint", {"endpoint": spec["endpoint"]})
        assert told["has_key"] and KEY not in json.dumps(told)
        self.endpoint = spec["endpoint"] = told["endpoint"]
        self.spend = f"spend/{account_folder(url, None)}"

    def move(self, state):
        asked = {"state": {"type": state}, "force": True}
        return self.http.post(f"/api/flow_runs/{self.run}/set_state", json=asked).json()["status"]

    def hold(self, name, path="/chat/completions", endpoint=None, **fields):
        body = {"model": "m", "messages": [{"role": "user", "content": name}], "max_tokens": 50} | fields
        request = {
            "model": "m",
            "path": path,
            "body": body,
            "max_tokens": 1,
            "headers": {"host": "elsewhere"},
        }
        asked = {"endpoint": endpoint or self.endpoint, "hold": name, "request": request, "purpose": "case"}
        return self.http.post(f"/worker/runs/{self.run}/hold", json=asked)

    def send(self, name):
        return self.store.ask(f"/runs/{self.run}/send", {"hold": name, "timeout_s": 60})

    def commit(self, *records):
        async def append():
            log = await Log(sweep_files(self.store, "mine"), LogState(), Clock()).open()
            await log.transact(lambda: records)

        asyncio.run(append())


@pytest.fixture
def hands(plane, laptop, witness):
    flags = ["--api-key-env", "MODEL_KEY", "--requests-per-day", 2, "--tokens-per-day", 100_000]
    (run,) = submit(laptop, witness, "mine", 2, *flags).json["runs"]
    hands = Hands(plane, laptop("token", "hands").out.strip(), run, witness.url)
    with contextlib.closing(hands.http):
        yield hands
    plane.api(f"/flow_runs/{run}", method="DELETE")


def every_route():
    """Prefect's, also those that its schema hides, and `up`'s own. A websocket's method is WS."""
    from prefect.server.api.server import API_ROUTERS

    for route in (route for router in API_ROUTERS for route in router.routes):
        for method in getattr(route, "methods", ["WS"]):
            path = re.sub(r"(?<=/work_pools/){\w+}", "twoclocks", route.path)
            yield method, "/api" + re.sub(r"{.*?}", "ID", path)
    for path in (
        "/api/health",
        "/api/version",
        "/api/docs",
        "/api/openapi.json",
        "/ui-settings",
        "/view/",
        "/",
    ):
        yield "GET", path


def answers(plane, hands, method, path):
    path = path.replace("ID", hands.run)
    if method != "WS":
        return hands.http.request(method, path, json={}).status_code not in (401, 403)
    with connect(f"ws{plane.url[4:]}{path}", subprotocols=["prefect"], proxy=None) as socket:
        socket.send(json.dumps({"type": "auth", "token": hands.token}))
        try:
            return bool(socket.recv(60))
        except ConnectionClosed:
            return False


def test_a_token_opens_only_what_its_run_needs(plane, hands, witness):
    routes = list(every_route())
    assert len(routes) > 150
    answering = {f"{method} {path}" for method, path in routes if answers(plane, hands, method, path)}
    assert answering == LISTED | {"WS /api/events/in"}
    assert hands.token.partition(":")[2] not in (plane.folder / "home/tokens/hands").read_text()

    check_prefect(plane, hands)
    check_ledger(hands)
    check_calls(hands, witness)

    plane.api(f"/flow_runs/{hands.run}/set_state", {"state": {"type": "CANCELLING"}, "force": True})
    assert [hands.move(state) for state in ("RUNNING", "CRASHED", "SCHEDULED")] == ["ABORT"] * 3
    assert hands.hold("late").json()["refusal"][0] == "interrupted"


def check_prefect(plane, hands):
    own, other = f"/api/flow_runs/{hands.run}", plane.start("sweep", name="demo")
    for change in ({"parameters": {"name": "demo"}}, {"job_variables": {"command": "id"}}, {"name": "demo"}):
        assert hands.http.patch(own, json=change).status_code == 403
    assert hands.http.get(f"/api/flow_runs/{other}").status_code == 403
    assert hands.http.post(f"/worker/runs/{other}/start").status_code == 403
    assert other not in hands.http.post("/api/flow_runs/filter", json={}).text
    progress = {"type": "progress", "data": 0}
    assert hands.http.post("/api/artifacts/", json=progress | {"flow_run_id": other}).status_code == 403
    made = hands.http.post("/api/artifacts/", json=progress | {"flow_run_id": hands.run}).json()
    assert hands.http.patch(f"/api/artifacts/{made['id']}", json={"data": 50}).is_success

    sent = {
        str(uuid.uuid4()): (f"prefect.flow-run.{name}", run)
        for name, run in [("heartbeat", other), ("Completed", hands.run), ("heartbeat", hands.run)]
    }
    with connect(f"ws{plane.url[4:]}/api/events/in", subprotocols=["prefect"], proxy=None) as socket:
        socket.send(json.dumps({"type": "auth", "token": hands.token}))
        socket.recv(60)
        for name, (event, run) in sent.items():
            about = {"resource": {"prefect.resource.id": f"prefect.flow-run.{run}"}, "event": event}
            socket.send(json.dumps(about | {"id": name, "occurred": made["created"]}))
        kept = until(lambda: plane.api("/events/filter", {"filter": {"id": {"id": [*sent]}}})["events"])
    assert [event["id"] for event in kept] == [*sent][-1:]
    plane.api(f"/flow_runs/{other}", method="DELETE")


def check_ledger(hands):
    store, plan = hands.store, hands.plan
    assert "demo/" not in store.list("sweeps")
    assert isinstance(plan, PlanRecord) and all(isinstance(unit, ScheduledRecord) for unit in hands.units)
    first = store.get("sweeps/mine/0000000001.parquet")
    elsewhere = plan.detail["spec"] | {"endpoint": {"url": "http://127.0.0.1:1/v1"}}
    units = [replace(unit, revision=2) for unit in hands.units]
    another_command = plan.detail | {"command": "echo mine"}
    for refused in (
        lambda: store.get("sweeps/demo/0000000001.parquet"),
        lambda: store.list("spend"),
        lambda: store.create("sweeps/new/0000000001.parquet", first),
        lambda: store.create("sweeps/mine/0000000009.parquet", first),
        lambda: store.create("sweeps/mine/_deleting", b""),
        lambda: store.create(f"{hands.spend}/0000000001.parquet", first),
        lambda: hands.commit(replace(plan, detail=plan.detail | {"spec": elsewhere})),
        lambda: hands.commit(replace(plan, detail=another_command)),
        lambda: hands.commit(replace(plan, revision=2), units[0]),
        lambda: hands.commit(replace(plan, revision=2), units[0], replace(units[1], expected='["0"]')),
    ):
        with pytest.raises(LedgerError, match=r"may not|a gap"):
            refused()
    hands.commit(replace(plan, revision=2), *(replace(unit, key=unit.key[::-1]) for unit in units))


def check_calls(hands, witness):
    assert hands.hold("a", endpoint=hands.endpoint | {"url": "http://127.0.0.1:1/v1"}).status_code == 422
    for asked in (
        *({"model": "dear"}, {"Model": "dear"}, {"models": ["dear"]}, {"path": "/responses"}),
        *({"max_tokens": None}, {"max_tokens": -1, "max_completion_tokens": 1}, {"n": 10_000}),
        {"web_search_options": {}},
    ):
        assert hands.hold("a", **asked).json()["refusal"][0] == "misconfigured", asked
    assert not witness.served

    raised = hands.endpoint | {"limits": {"requests_per_day": 100}}
    for name in ("one", "two"):
        assert hands.hold(name, endpoint=raised).json()["granted"]["tokens"] > 50
        reply = hands.send(name)
        assert reply["reply"]["kind"] == "answer" and KEY not in json.dumps(reply)
        assert not hands.send(name)["reply"]["may_have_run"]
    assert hands.hold("three", endpoint=raised).json()["refusal"][0] == "budget"
    assert sum(witness.served.values()) == 2
