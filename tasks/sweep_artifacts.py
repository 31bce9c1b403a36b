"""What a sweep's flow run shows under Artifacts: its progress, and tables of its deferred and wrong units."""

import asyncio
import contextlib
from uuid import UUID

from prefect.artifacts import (
    acreate_markdown_artifact,
    acreate_progress_artifact,
    acreate_table_artifact,
    aupdate_progress_artifact,
)

from twoclocks.durations import format_time
from twoclocks.report.markdown import plain
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.progress import progress_counts
from twoclocks.sweep.rules import Phase
from twoclocks.sweep.run import SweepRun
from twoclocks.tasks.artifacts import artifact_key, publish
from twoclocks.tasks.links import Pages
from twoclocks.tasks.unit import models_named, result_name
from twoclocks.text import count, excerpt

ROWS_SHOWN = 1000
_UPDATE_S = 2.0


class ProgressArtifact:
    """The share of a run's units that have ended, with the counts behind it."""

    def __init__(self, run: SweepRun, pages: Pages | None) -> None:
        self._run = run
        self._key = artifact_key("progress", run.plan.spec.name)
        self._about = plain(models_named(run.plan.spec))
        self._about += f"\n\n[The report, with every case]({pages.report})" if pages else ""
        self._id: UUID | None = None
        self._shown = ""
        self._sending = asyncio.Lock()

    async def follow(self) -> None:
        """Until cancelled. Counting takes longer the more units there are."""
        while True:
            await asyncio.shield(self.update())  # One that is half made would be made twice.
            await asyncio.sleep(_UPDATE_S + len(self._run.units) / 10_000)

    async def update(self) -> None:
        async with self._sending:
            (done, counts), total = progress_counts(self._run), len(self._run.units)
            percent = 100 * done // total if total else 100
            # Prefect's card cuts a long line short, even in the middle of a number.
            lines = [f"**{done:,} of {count(total, 'unit')} done**", *counts, self._about]
            about = "\n\n".join(lines)
            if about == self._shown:
                return
            with contextlib.suppress(Exception):  # A sweep goes on without Prefect's server.
                if self._id:
                    await aupdate_progress_artifact(self._id, percent, about)
                else:
                    self._id = await acreate_progress_artifact(percent, self._key, about)
                self._shown = about


async def publish_deferred(run: SweepRun) -> None:
    """One table of every unit that the run leaves waiting, whether for its answer or for a score."""
    if not (units := run.unfinished(held=True)):
        return
    table = []
    for unit in units[:ROWS_SHOWN]:
        status = run.status(unit)
        waits = {str(reason) for reason, _ in run.scores_left.waits(unit, set())}
        own = status.phase is not Phase.DONE
        table.append(
            {
                "case": excerpt(unit.case.id),
                "variant": unit.variant,
                "repeat": unit.repeat + 1,
                "waits for": "a score" if status.answer_at else "its answer",
                "reason": str(status.reason) if own and status.reason else ", ".join(sorted(waits)),
                "not before": format_time(status.not_before) if own and status.not_before else "",
            }
        )
    key = artifact_key("deferred", run.plan.spec.name)
    await publish(acreate_table_artifact(table, key, _how_many(units, "deferred")))


async def publish_wrong(run: SweepRun, pages: Pages | None) -> None:
    """The units that are wrong or in error. It is Markdown, since Prefect's own tables hold no links."""
    results = {unit: result_name(run, unit) for unit in run.units}
    if not (units := [unit for unit, name in results.items() if name in ("Wrong", "Error")]):
        return
    lines = ["| case | variant | model | repeat | result |", "|:--|:--|:--|--:|:--|"]
    for unit in units[:ROWS_SHOWN]:
        case, status = plain(excerpt(unit.case.id)), run.status(unit)
        if pages:
            case = f"[{case}]({pages.case(unit.case.id, unit.variant, unit.repeat)})"
        model = run.plan.spec.variants[unit.variant].model or ""
        result = "wrong" if results[unit] == "Wrong" else f"error: {status.reason}"
        cells = map(plain, [unit.variant, model, str(unit.repeat + 1), result])
        lines.append(f"| {case} | {' | '.join(cells)} |")
    key = artifact_key("wrong", run.plan.spec.name)
    await publish(acreate_markdown_artifact("\n".join(lines), key, _how_many(units, "wrong or in error")))


def _how_many(units: list[Unit], what: str) -> str:
    more = f" These are the first {ROWS_SHOWN:,}: `twoclocks show --all` lists them all."
    return f"{count(len(units), 'unit')} {what}.{more if len(units) > ROWS_SHOWN else ''}"
