"""A sweep in the ledger alone: stored for the workers, taken by a deployed run, and due to be resumed."""

import math
import shlex
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

from twoclocks import PROCESS_START
from twoclocks.cases.case import Case
from twoclocks.clock import Clock
from twoclocks.errors import BadInput, Reason
from twoclocks.ledger.log import Log
from twoclocks.ledger.parquet import Row
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import State, existing_sweep, sweep_files
from twoclocks.providers.config import Endpoint
from twoclocks.settings.validation import validated
from twoclocks.sweep.book import Status, SweepBook
from twoclocks.sweep.launch import Launch
from twoclocks.sweep.plan import Plan
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.schedule import stored_sweep, write_plan
from twoclocks.sweep.spec import RunOptions, SweepSpec
from twoclocks.text import count

DEMO = Path(str(files("twoclocks.data"))) / "demo"
DEMO_ENDPOINT = "demo-recording"
FIRST_PAUSE_S, LONGEST_PAUSE_S = 600.0, 86400.0


def _command(name: str) -> str:
    return f"twoclocks submit {shlex.quote(name)}"


async def store_sweep(store: Store, plan: Plan, options: RunOptions | None = None) -> None:
    clock = Clock()
    log = await Log(sweep_files(store, plan.spec.name), SweepBook(), clock).open()
    await write_plan(log, plan, options or RunOptions(), clock.wall(), _command(plan.spec.name))


def submitted_launch(
    store: Store,
    name: str,
    *,
    new_name: str | None = None,
    model: str | None = None,
    limit: int | None = None,
    replace: bool = False,
) -> Launch:
    """The user's Python files are looked for in the working folder, which a deployment's pull step fills."""
    spec, cases = stored_sweep(existing_sweep(store, name))
    settings = spec.model_dump(mode="json", exclude_unset=True)
    settings["name"] = new_name or name
    if (model or limit) and settings["name"] == name:
        raise BadInput(f"Another model or limit needs a new name, so that {name} keeps its own results.")
    sampled = settings["name"] != name and len(cases) == spec.limit
    if sampled and limit is not None and not 0 < limit <= len(cases):
        raise BadInput(
            f"{name} was submitted with a limit, so the ledger holds only {count(len(cases), 'case')} of it. "
            "Ask for that many or fewer, or submit it again with no limit."
        )
    if limit:
        settings["limit"] = limit
    if model:
        variant, last = settings["variants"].popitem()
        if model in settings["variants"]:
            raise BadInput(f"{name} already has a variant named {model}.")
        settings["variants"][model if variant == last.get("model") else variant] = last | {"model": model}
    spec = validated(SweepSpec, settings, f"The sweep {name}")
    if spec.name != name and not replace:
        _check_name_is_free(store, spec, cases)
    return Launch(spec, Path.cwd(), _command(spec.name), PROCESS_START, cases)


def _check_name_is_free(store: Store, copy: SweepSpec, cases: list[Case]) -> None:
    """A copy may take a name that is unused, or that the same copy has."""
    files = sweep_files(store, copy.name)
    if not store.list(files.folder):
        return
    spec, stored = stored_sweep(files)
    # Each run of the demo serves its recording at a new address.
    same = spec.with_endpoints(_by_identity) == copy.with_endpoints(_by_identity)
    if not same or stored != cases[: copy.limit]:
        raise BadInput(
            f"{copy.name} is another sweep, which this copy would replace. Choose another new_name."
        )


def _by_identity(endpoint: Endpoint) -> Endpoint:
    return Endpoint.model_construct(id=endpoint.identity)


class ResumeBook(SweepBook):
    """Also knows how many runs have started since the last result, and when the latest did."""

    columns = (*SweepBook.columns, "at")  # type: ignore[assignment]
    fruitless = 0
    claimed_at = -math.inf

    def apply(self, rows: Iterable[Row]) -> None:
        super().apply(self._counted(rows))

    def _counted(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row["state"] == State.CLAIM:
                self.fruitless, self.claimed_at = self.fruitless + 1, row["at"]
            elif row["state"] in (State.TERMINAL, State.ANSWER):
                self.fruitless = 0
            yield row

    def waiting(self) -> list[Status]:
        """The units that time alone can move on. A sweep last run by hand is never sent to the workers."""
        spec = self.plan["spec"]
        if spec.get("resume") != "auto" or self.plan["command"] != _command(spec["name"]):
            return []
        return [
            status
            for status in self.current().values()
            if status.phase not in (Phase.DONE, Phase.HELD)
            and status.reason not in (Reason.DECIDED, Reason.UNPAIRED, Reason.MISCONFIGURED)
            and not (status.reason == Reason.BUDGET and status.not_before is None)
        ]

    def due_shards(self, shards: int, now: float) -> list[int]:
        """After runs that got no result the pause doubles, so that a dead endpoint does not use up a quota."""
        rounds = min(self.fruitless // shards, 20)
        if rounds and now < self.claimed_at + min(FIRST_PAUSE_S * 2 ** (rounds - 1), LONGEST_PAUSE_S):
            return []
        return sorted(
            {status.position % shards for status in self.waiting() if (status.not_before or 0) <= now}
        )
