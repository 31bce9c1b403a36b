"""What one flow run may call, read and write. `up` works it out from what was submitted, and asks no worker."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from prefect.client.schemas.objects import FlowRun

from twoclocks.blocks.endpoint import resolve
from twoclocks.clock import Clock
from twoclocks.control.plan_check import SubmittedPlan
from twoclocks.errors import BadInput, NoSuchSweep
from twoclocks.gateway.permits import Permit
from twoclocks.gateway.relay import Allowed, has_key
from twoclocks.gateway.requests import PATHS
from twoclocks.ledger.store import Store
from twoclocks.patch.job import PatchJob
from twoclocks.probe.records import ProbeSettings, open_probes
from twoclocks.providers.config import Endpoint
from twoclocks.settings.validation import validated
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.submitted import copied_sweep
from twoclocks.tasks.deployed import name_of_sweep
from twoclocks.tasks.parameters import options_from
from twoclocks.triage.records import TriageSettings, open_triage


@dataclass(frozen=True)
class Grant:
    """One run's rights. `written` are its endpoints as submitted, in the order of those that `calls` has resolved.

    `reads` are the folders of the ledger that it may read. It appends to the log of `plan`, `triage` or `patch`.
    """

    calls: Allowed = field(default_factory=Allowed)
    written: list[Endpoint] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    plan: SubmittedPlan | None = None
    triage: str | None = None
    patch: str | None = None
    probes: bool = False

    def resolved(self, endpoint: Endpoint) -> Endpoint:
        """One of the run's endpoints, filled in from its block."""
        pairs = zip(self.written, self.calls.endpoints, strict=True)
        if found := next(
            (full for written, full in pairs if _dump(endpoint) in (_dump(written), _dump(full))), None
        ):
            return found
        return self.calls.endpoint(endpoint)


def _dump(endpoint: Endpoint) -> dict[str, Any]:
    return endpoint.model_dump(mode="json")


def own_name(flow: str, run: FlowRun) -> str | None:
    """The name of the sweep or triage that the run works on."""
    if flow == "sweep" and run.expected_start_time and "name" in run.parameters:
        return name_of_sweep(run.parameters, run.expected_start_time)
    return str(run.parameters.get("name")) if flow == "triage" else None


async def grant_for(store: Store, flow: str, run: FlowRun) -> Grant:
    """Raises `BadInput` if the run's parameters make no sense. A flow that is not ours gets nothing."""
    label = run.parameters.get("label") or None
    if flow in ("sweep", "drill"):
        grant = await _of_sweep(store, run) if flow == "sweep" else await _of_drill(store, run)
    elif flow == "triage":
        grant = await _of_triage(store, str(run.parameters.get("name")))
    elif flow == "patch":
        job = validated(PatchJob, run.parameters.get("job"), "The patch's job")
        grant = await _of_chat(job.endpoint, [job.model] if job.model else [])
        grant = replace(grant, reads=["receipts", f"receipts/_calls/{run.id}"], patch=str(run.id))
    elif flow == "probe":
        settings = await _probe_settings(store, run)
        grant = await _of_chat(settings.endpoint, [settings.model] if settings.model else [])
        grant, label = replace(grant, probes=True), settings.label
    else:
        grant = Grant()
    return replace(grant, calls=replace(grant.calls, label=label))


async def _of_sweep(store: Store, run: FlowRun) -> Grant:
    given, options = run.parameters, options_from(run.parameters)
    source, name = str(given.get("name", "")).strip(), own_name("sweep", run) or ""
    changes = {"model": str(given.get("model") or "").strip(), "limit": int(given.get("limit", -1))}
    grant, spec, cases = await _of_stored(store, source, name, replace=options.replace, **changes)
    names = filter(None, (source, name, options.reuse, options.reuse_if_exists))
    return replace(
        grant,
        calls=replace(grant.calls, sweep=name),
        reads=[f"sweeps/{one}" for one in names],
        plan=await asyncio.to_thread(SubmittedPlan, spec, cases),
    )


async def _of_drill(store: Store, run: FlowRun) -> Grant:
    name = str(run.parameters.get("name", "")).strip()
    grant, _, _ = await _of_stored(store, name, name)
    if any(map(has_key, grant.calls.endpoints)):
        raise BadInput(
            f"A drill kills its process in the middle of its own calls, so it needs the key that the control "
            f"plane keeps for {name}. Run `twoclocks drill` there, or submit the sweep with --key-from-worker."
        )
    return replace(grant, reads=[f"sweeps/{name}"])


async def _of_stored(store: Store, source: str, name: str, **changes: Any) -> tuple[Grant, SweepSpec, Any]:
    """The calls of a stored sweep or its copy, with its resolved settings and its cases."""
    try:
        spec, cases = await asyncio.to_thread(copied_sweep, store, source, name, masked=True, **changes)
    except NoSuchSweep:  # Its own message names the other sweeps.
        raise BadInput(f"There is no sweep named {source!r}. `twoclocks list` shows them.") from None
    written = spec.endpoints()
    endpoints = [await resolve(endpoint) for endpoint in written]
    spec = spec.with_endpoints(lambda endpoint: endpoints[written.index(endpoint)])
    apps = [variant for variant in spec.variants.values() if variant.is_local_app]
    own_endpoints = any(
        not (app.endpoint or (spec.endpoint and spec.takes_its_endpoint(app))) for app in apps
    )
    calls = Allowed(endpoints, _permits(spec), spec.price_list, own_endpoints=own_endpoints)
    return Grant(calls, written), spec, cases


def _permits(spec: SweepSpec) -> list[Permit]:
    """An app's `model` replaces that of its generation calls. It always chooses the model of its embeddings."""
    permits = [
        Permit.to_chat(endpoint, judge.model, judge.params)
        for judge in spec.judges
        if (endpoint := judge.endpoint or spec.endpoint)
    ]
    for variant in spec.variants.values():
        params = spec.params | variant.params
        if not (endpoint := variant.endpoint or spec.endpoint):
            continue
        if variant.is_model and variant.model:
            rerank = Permit(endpoint, ("/rerank",), variant.model, variant.params)
            permits.append(rerank if variant.rerank else Permit.to_chat(endpoint, variant.model, params))
        elif variant.is_local_app and (variant.endpoint or spec.takes_its_endpoint(variant)):
            permits += [
                Permit(endpoint, PATHS, variant.model, params),
                Permit(endpoint, ("/embeddings",), None),
            ]
    return permits


async def _of_chat(written: Endpoint | None, models: list[str]) -> Grant:
    if written is None:
        return Grant()
    endpoint = await resolve(written)
    return Grant(Allowed([endpoint], [Permit.to_chat(endpoint, model) for model in models]), [written])


async def _of_triage(store: Store, name: str) -> Grant:
    grant = Grant()
    if plan := (await open_triage(store, name, Clock())).state.plan:
        settings = TriageSettings.model_validate_json(plan.settings)
        grant = await _of_chat(settings.endpoint, settings.models)
    return replace(grant, reads=[f"triages/{name}", f"triages/{name}/_calls"], triage=name)


async def _probe_settings(store: Store, run: FlowRun) -> ProbeSettings:
    given = {name: value for name, value in run.parameters.items() if name in ProbeSettings.model_fields}
    return (await open_probes(store)).state.settings(given, deployed=True)
