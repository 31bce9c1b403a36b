"""The routes of Prefect's API that a worker's token may use. Each is checked here, then asked with the secret."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import httpx
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.exceptions import ObjectNotFound
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from twoclocks.control.grants import own_name
from twoclocks.control.taken import Holder, TakenRun, TakenRuns
from twoclocks.tasks.deployed import POOL, drop_backlog
from twoclocks.tasks.resume import resume_here

_AHEAD = timedelta(seconds=30)
"""How long before its time a run may be taken."""
_ENDS = {StateType.COMPLETED, StateType.FAILED, StateType.CANCELLED}
_MOVES = {
    StateType.PENDING: {
        StateType.PENDING,
        StateType.RUNNING,
        StateType.CANCELLING,
        StateType.CRASHED,
        *_ENDS,
    },
    StateType.RUNNING: {StateType.RUNNING, StateType.CANCELLING, StateType.CRASHED, *_ENDS},
    StateType.CRASHED: {StateType.RUNNING, *_ENDS},  # Its worker was only silent.
    StateType.CANCELLING: _ENDS,
    StateType.PAUSED: {StateType.SCHEDULED, *_ENDS},
}
"""The states that a token may give its run, by the one that it is in. None leads back from a cancellation."""
_RUN_FIELDS = {"name", "flow_version", "infrastructure_pid", "empirical_policy"}
_LABELS = ("prefect.worker.", "prefect.work-pool.", "__OTEL_")


def refused(what: str = "do that") -> HTTPException:
    return HTTPException(403, f"A worker's token may not {what}.")


def holder_of(request: Request) -> Holder:
    holder: Holder = request.scope["holder"]
    return holder


async def own_run(runs: TakenRuns, request: Request, *, fresh: bool = False) -> TakenRun:
    """The run that the path names, if it is the token's."""
    if taken := await runs.own(holder_of(request), request.path_params["id"], fresh=fresh):
        return taken
    raise refused("use a run that it has not taken, or that is over")


class WorkerApi:
    """`prefect` is a client of Prefect's own app that has the secret."""

    def __init__(self, runs: TakenRuns, prefect: httpx.AsyncClient) -> None:
        self._runs, self._client, self._prefect = runs, runs.client, prefect
        self._taking = asyncio.Lock()
        self._flow_names: dict[UUID, str] = {}
        self._resuming: asyncio.Task[None] | None = None

    def routes(self) -> list[Route]:
        pool, run = f"/work_pools/{POOL}", "/flow_runs/{id:uuid}"
        table = [
            ("GET", "/hello", self._as_it_is),
            ("GET", "/admin/version", self._as_it_is),
            ("GET", pool, self._as_it_is),
            ("POST", f"{pool}/workers/heartbeat", self._as_it_is),
            ("POST", f"{pool}/get_scheduled_flow_runs", self._due_runs),
            ("GET", "/work_queues/{id:uuid}", self._as_it_is),
            ("GET", "/flows/{id:uuid}", self._as_it_is),
            ("GET", "/deployments/{id:uuid}", self._deployment),
            ("GET", "/deployments/{id:uuid}/schedules", self._deployment),
            ("GET", run, self._read_run),
            ("PATCH", run, self._update_run),
            ("PATCH", f"{run}/labels", self._label_run),
            ("POST", f"{run}/set_state", self._set_state),
            ("POST", "/flow_runs/filter", self._find_runs),
            ("POST", "/flows/", self._flow_of_drill),
            ("POST", "/flow_runs/", self._run_of_drill),
            ("POST", "/logs/", self._logs),
            ("POST", "/artifacts/", self._create_artifact),
            ("PATCH", "/artifacts/{id:uuid}", self._update_artifact),
            ("POST", "/v2/concurrency_limits/leases/{id:uuid}/renew", self._renew_lease),
        ]
        return [Route(f"/api{path}", handler, methods=[method]) for method, path, handler in table]

    async def _forward(self, request: Request, body: Any = None) -> Response:
        """With none of the worker's headers or query."""
        answer = await self._prefect.request(request.method, request.scope["path"], json=body)
        return Response(answer.content, answer.status_code, media_type=answer.headers.get("content-type"))

    async def _as_it_is(self, request: Request) -> Response:
        return await self._forward(request, await request.json() if request.method == "POST" else None)

    async def _deployment(self, request: Request) -> Response:
        try:
            deployment = await self._client.read_deployment(request.path_params["id"])
        except ObjectNotFound:
            raise HTTPException(404) from None
        if deployment.work_pool_name != POOL:
            raise refused("read the deployments of another pool")
        return await self._forward(request)

    async def _due_runs(self, request: Request) -> Response:
        """Ends the runs that a schedule has missed. A run of `resume` reads every sweep, so it runs here."""
        due = await self._client.get_scheduled_flow_runs_for_work_pool(
            POOL, scheduled_before=datetime.now(UTC) + timedelta(seconds=2)
        )
        missed = await drop_backlog(self._client, [entry.flow_run for entry in due])
        offered = []
        for entry in (entry for entry in due if entry.flow_run.id not in missed):
            if await self._flow_name(entry.flow_run) != "resume":
                offered.append(entry.model_dump(mode="json"))
            elif not self._resuming or self._resuming.done():
                self._resuming = asyncio.create_task(
                    resume_here(self._client, self._runs.store, entry.flow_run)
                )
        return JSONResponse(offered)

    async def _flow_name(self, run: FlowRun) -> str:
        if run.flow_id not in self._flow_names:
            self._flow_names[run.flow_id] = (await self._client.read_flow(run.flow_id)).name
        return self._flow_names[run.flow_id]

    async def _read_run(self, request: Request) -> Response:
        if not self._runs.holds(holder_of(request), request.path_params["id"]):
            raise refused("read a run that it has not taken")
        return await self._forward(request)

    async def _find_runs(self, request: Request) -> Response:
        """Among the token's own."""
        asked = (await request.json()).get("flow_runs") or {}
        ids = [str(taken.id) for taken in await self._runs.all_of(holder_of(request))]
        if wanted := (asked.get("id") or {}).get("any_"):
            ids = [one for one in ids if one in wanted]
        if not ids:
            return JSONResponse([])
        return await self._forward(request, {"flow_runs": {"id": {"any_": ids}, "state": asked.get("state")}})

    async def _update_run(self, request: Request) -> Response:
        """Sweeps' runs are found by name, so a run takes no other's. Its policy on retries stays as it is."""
        taken, asked = await own_run(self._runs, request), await request.json()
        if asked.keys() - _RUN_FIELDS:
            raise refused("change a run's parameters, job variables or tags")
        asked.pop("empirical_policy", None)
        if taken.run and taken.run.deployment_id and "name" in asked:
            name = asked["name"]
            if name != own_name(taken.flow, taken.run) and not (taken.flow != "sweep" and " " in name):
                raise refused("give a run another name")
        else:
            asked.pop("name", None)
        return await self._forward(request, asked)

    async def _label_run(self, request: Request) -> Response:
        await own_run(self._runs, request)
        labels = await request.json()
        return await self._forward(request, {k: v for k, v in labels.items() if k.startswith(_LABELS)})

    async def _set_state(self, request: Request) -> Response:
        """A state's data names a result for its reader to load, so it is left out."""
        holder, run_id, asked = holder_of(request), request.path_params["id"], await request.json()
        state = {name: asked["state"].get(name) for name in ("type", "name", "message")}
        wanted = StateType(state["type"])
        taken = await self._runs.own(holder, run_id, fresh=True)
        if taken is None and wanted is StateType.PENDING:
            return await self._take(request, state)
        if taken is None:
            raise refused("change a run that it has not taken")
        if taken.state is None:
            raise HTTPException(404)
        if wanted not in _MOVES.get(taken.state, ()):
            return _aborted(f"A worker may not move a run from {taken.state.value} to {wanted.value}.")
        if wanted is StateType.SCHEDULED:  # For when its pause ends, whatever time the worker names.
            until = taken.run and taken.run.state and taken.run.state.state_details.pause_timeout
            if not until:
                return _aborted("This run is paused until someone resumes it.")
            state["state_details"] = {"scheduled_time": until.isoformat()}
        answer = await self._forward(request, {"state": state, "force": bool(asked.get("force"))})
        await self._runs.own(holder, run_id, fresh=True)
        return answer

    async def _take(self, request: Request, state: dict[str, Any]) -> Response:
        async with self._taking:
            try:
                run = await self._client.read_flow_run(request.path_params["id"])
            except ObjectNotFound:
                raise HTTPException(404) from None
            flow, due_at = await self._flow_name(run), run.next_scheduled_start_time
            queued = run.state_type is StateType.SCHEDULED and run.work_pool_name == POOL and flow != "resume"
            if not (queued and due_at and due_at <= datetime.now(UTC) + _AHEAD):
                return _aborted("This run is not waiting for a worker.")
            answer = await self._forward(request, {"state": state})
            if answer.status_code < 300 and json.loads(bytes(answer.body))["status"] == "ACCEPT":
                self._runs.take(run.id, holder_of(request), flow)
            return answer

    async def _drill(self, request: Request) -> FlowRun:
        for taken in await self._runs.all_of(holder_of(request)):
            if taken.flow == "drill" and taken.run and not taken.refusal:
                return taken.run
        raise refused("create a flow or a run, except for a drill")

    async def _flow_of_drill(self, request: Request) -> Response:
        await self._drill(request)
        return await self._forward(request, {"name": "sweep"})

    async def _run_of_drill(self, request: Request) -> Response:
        """Each of a drill's processes is a run. It has no deployment, so no worker takes it, and it has no rights."""
        drill = await self._drill(request)
        flow = await self._client.read_flow_by_name("sweep")
        run = {"flow_id": str(flow.id), "name": f"process of {drill.name}", "state": {"type": "PENDING"}}
        answer = await self._forward(request, run)
        self._runs.take(UUID(json.loads(bytes(answer.body))["id"]), holder_of(request), "sweep")
        return answer

    async def _logs(self, request: Request) -> Response:
        holder = holder_of(request)
        own = [log for log in await request.json() if self._runs.holds(holder, log.get("flow_run_id"))]
        return await self._forward(request, own) if own else Response(status_code=201)

    async def _create_artifact(self, request: Request) -> Response:
        artifact = await request.json()
        if not self._runs.holds(holder_of(request), artifact.get("flow_run_id")):
            raise refused("add an artifact to a run that it has not taken")
        return await self._forward(request, artifact)

    async def _update_artifact(self, request: Request) -> Response:
        found = await self._prefect.get(request.scope["path"])
        if not (found.is_success and self._runs.holds(holder_of(request), found.json()["flow_run_id"])):
            raise refused("change the artifact of a run that it has not taken")
        return await self._forward(request, await request.json())

    async def _renew_lease(self, request: Request) -> Response:
        """The run's place under its deployment's concurrency limit."""
        states = [taken.run.state for taken in await self._runs.all_of(holder_of(request)) if taken.run]
        leases = {state.state_details.deployment_concurrency_lease_id for state in states if state}
        if request.path_params["id"] not in leases:
            raise refused("renew the lease of a run that it has not taken")
        return await self._forward(request, await request.json())


def _aborted(reason: str) -> Response:
    """As Prefect turns a state down, which its worker and its engine take calmly."""
    return JSONResponse(
        {"state": None, "status": "ABORT", "details": {"type": "abort_details", "reason": reason}}
    )
