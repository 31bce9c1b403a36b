"""A sweep in the ledger alone: stored for the workers, copied, and due to be resumed."""

import dataclasses
import shlex
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from twoclocks.calls.health import LONGEST_WAIT_S
from twoclocks.cases.case import Case
from twoclocks.clock import Clock
from twoclocks.errors import BadInput, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import Origin, existing_sweep, sweep_files
from twoclocks.providers.config import Endpoint
from twoclocks.settings.validation import validated
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import Plan
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.schedule import check_name, stored_sweep, write_plan
from twoclocks.sweep.score_state import ScoreStatus
from twoclocks.sweep.spec import SweepSpec
from twoclocks.sweep.state import SweepState, UnitStatus
from twoclocks.text import count

DEMO = Path(str(files("twoclocks.data"))) / "demo"
DEMO_ENDPOINT = "demo-recording"
FIRST_PAUSE_S, LONGEST_PAUSE_S = 600.0, 86400.0


def submitted_origin(name: str) -> Origin:
    return Origin(command=f"twoclocks submit {shlex.quote(name)}", ledger=None, submitted=True)


async def store_sweep(store: Store, plan: Plan, options: RunOptions | None = None) -> None:
    clock, options = Clock(), options or RunOptions()
    log = await Log(sweep_files(store, plan.spec.name), SweepState(), clock).open()
    await check_name(log, plan, options)
    await write_plan(log, plan, options, submitted_origin(plan.spec.name), clock.wall())


def copied_sweep(
    store: Store,
    name: str,
    new_name: str,
    *,
    model: str = "",
    limit: int = -1,
    replace: bool = False,
    masked: bool = False,
) -> tuple[SweepSpec, list[Case]]:
    """A stored sweep's settings and cases. Under a new name, it may have another last model, or fewer cases."""
    spec, cases = stored_sweep(existing_sweep(store, name), masked=masked)
    if new_name == name:
        if model or limit > 0:
            raise BadInput(f"Another model or limit needs a new name, so that {name} keeps its own results.")
        return spec, cases
    if len(cases) == spec.limit and (limit == 0 or limit > len(cases)):
        raise BadInput(
            f"{name} was submitted with a limit, so the ledger holds only {count(len(cases), 'case')} of it. "
            "Ask for that many or fewer, or submit it again with no limit."
        )
    settings = spec.model_dump(mode="json", exclude_unset=True)
    settings["name"] = new_name
    if limit > 0:
        settings["limit"] = limit
    if model:
        variant, last = settings["variants"].popitem()
        if model in settings["variants"]:
            raise BadInput(f"{name} already has a variant named {model}.")
        settings["variants"][model if variant == last.get("model") else variant] = last | {"model": model}
    spec = validated(SweepSpec, settings, f"The sweep {name}")
    if not replace:
        _check_name_is_free(store, spec, cases, masked)
    return spec, cases


def _check_name_is_free(store: Store, copy: SweepSpec, cases: list[Case], masked: bool) -> None:
    """A copy may take a name that is unused, or that the same copy has."""
    files = sweep_files(store, copy.name)
    if not files.exists():
        return
    spec, stored = stored_sweep(files, masked=masked)
    # Each run of the demo serves its recording at a new address.
    same = spec.with_endpoints(_by_identity) == copy.with_endpoints(_by_identity)
    if not same or stored != cases[: copy.limit]:
        raise BadInput(
            f"{copy.name} is another sweep, which this copy would replace. Choose another new_name."
        )


def _by_identity(endpoint: Endpoint) -> Endpoint:
    return Endpoint.model_construct(id=endpoint.identity)


def waiting_units(state: SweepState) -> list[UnitStatus]:
    """The units that time alone can move on. A sweep last run by hand is never sent to the workers."""
    if not (state.plan and state.plan["submitted"] and state.plan["spec"].get("resume") == "auto"):
        return []
    return [
        status
        for unit in state.current().values()
        for status in (unit, *_waiting_scores(state, unit))
        if status.phase not in (Phase.DONE, Phase.HELD)
        and status.reason not in (Reason.DECIDED, Reason.UNPAIRED, Reason.MISCONFIGURED)
        and not (status.reason == Reason.BUDGET and status.not_before is None)
    ]


def _waiting_scores(state: SweepState, unit: UnitStatus) -> Iterator[UnitStatus]:
    """The unit as it would stand if it waited for each of its missing scores."""
    for key in state.scores_missing(unit) if unit.reason != Reason.DECIDED else ():
        score = state.scores.get(key, unit.answered_at) or ScoreStatus()
        if score.reason or unit.phase is Phase.DONE:
            yield dataclasses.replace(
                unit,
                phase=Phase.WAITING,
                reason=score.reason,
                not_before=score.not_before,
                wait_s=score.wait_s,
            )


def due_shards(state: SweepState, shards: int, now: float) -> list[int]:
    """The shards to run now. After runs with no result the pause doubles, so a dead endpoint uses up no quota."""
    rounds = min(state.runs_since_a_result // shards, 20) if state.claims else 0
    if rounds and abs(now - state.claims[-1].at) < min(FIRST_PAUSE_S * 2 ** (rounds - 1), LONGEST_PAUSE_S):
        return []
    return sorted({status.position % shards for status in waiting_units(state) if _is_due(status, now)})


def _is_due(status: UnitStatus, now: float) -> bool:
    """A short wait that now seems to have grown has met a step back of the wall clock, and is over."""
    left_s = (status.not_before or 0) - now
    return left_s <= 0 or (status.wait_s or 0) <= LONGEST_WAIT_S < left_s - 60
