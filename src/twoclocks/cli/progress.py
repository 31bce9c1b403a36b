"""A running sweep's counts by state: a bar on a terminal, sparse plain lines elsewhere."""

import asyncio
import math
import sys

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from twoclocks.cli.output import say
from twoclocks.sweep.progress import progress_counts
from twoclocks.sweep.run import SweepRun
from twoclocks.tasks.local import Watcher

_LINE_EVERY_S = 10.0


class ProgressShown(Watcher):
    """Shows a run's progress on standard error."""

    def __init__(self, *, bar: bool = True) -> None:
        self._say = say
        self._bar = bar

    def say(self, text: str) -> None:
        self._say(text)

    async def follow(self, run: SweepRun) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._show_counts(run))
            await run.lease.sleep(math.inf)
            self.say("Stopping once the calls in flight have landed. A second signal stops at once.")

    async def _show_counts(self, run: SweepRun) -> None:
        name, total = run.plan.spec.name, len(run.units)
        if not (self._bar and sys.stderr.isatty()):
            pause_s = _LINE_EVERY_S
            while True:
                done, counts = progress_counts(run)
                say(f"{name}: {done:,} of {total:,} done: {', '.join(counts)}")
                await asyncio.sleep(pause_s)
                pause_s = min(pause_s * 1.5, 120.0)

        columns = (
            BarColumn(24),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
        )
        console = Console(file=sys.__stderr__, markup=False, highlight=False)
        console.width -= len("^C^C")  # The terminal's echo must not wrap the bar, or it is never erased.
        with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
            self._say = lambda text: console.print(text, soft_wrap=True)
            row = bar.add_task("", total=total, completed=progress_counts(run)[0])
            while True:
                done, counts = progress_counts(run)
                bar.update(row, completed=done, description=", ".join(counts), refresh=True)
                await asyncio.sleep(0.15 + total / 100_000)
