"""What each address of the view shows. Methods block, and one runs at a time."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from twoclocks.calls.spend import read_spend
from twoclocks.durations import format_minute
from twoclocks.errors import NoSuchSweep, StoreUnavailable, TwoclocksError
from twoclocks.keys import digest
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.store import Store
from twoclocks.ledger.sweeps import existing_sweep, sweep_files, sweep_names
from twoclocks.probe.history import history, history_page
from twoclocks.probe.records import open_probes
from twoclocks.report import trend, wording
from twoclocks.report.cases import Cases
from twoclocks.report.html import render_report
from twoclocks.report.page import Served, asset, render_page
from twoclocks.report.ranking import race_finding
from twoclocks.report.spend import by_endpoint, spend_notes, spend_tables
from twoclocks.report.units import UnitTexts
from twoclocks.results.across import pair_sweeps
from twoclocks.results.saved import saved_or_new_summary
from twoclocks.results.summary import summarize_table
from twoclocks.results.summary_types import Summary
from twoclocks.results.table import read_table
from twoclocks.results.trend import read_trend
from twoclocks.view.readings import Reading, Readings
from twoclocks.view.search import CaseSearch

REPORTS_KEPT, SUMMARIES_KEPT = 3, 10_000
PROBES_SHOWN = 60


@dataclass(frozen=True)
class Page:
    """A page, which is drawn only if the browser does not have this `version`. One that is not live has none."""

    draw: Callable[[], Iterable[str]]
    version: str = ""


def _own_asset(name: str) -> str:
    return (files("twoclocks.view") / "assets" / name).read_text(encoding="utf-8")


class Pages:
    """The pages of one ledger, served under the path `root`."""

    def __init__(self, store: Store, root: str) -> None:
        self._store, self._root = store, root
        # Every page has the same script, and so the same policy: the login page becomes any of them.
        self._script = asset("case.js") + asset("cases.js") + _own_asset("view.js")
        self._reports = Readings[CaseSearch](REPORTS_KEPT)
        self._summaries = Readings[Summary](SUMMARIES_KEPT)

    def sweeps(self) -> Page:
        summaries, unreadable = [], {}
        for name in sweep_names(self._store):
            try:
                summaries.append(self._summary(sweep_files(self._store, name)))
            except NoSuchSweep:  # Some stores go on listing a folder that has been emptied.
                continue
            except StoreUnavailable:
                raise
            except TwoclocksError as error:
                unreadable[name] = str(error)
        summaries.sort(key=lambda summary: -summary["started_at"])
        version = digest(
            [[(one["sweep"], one["commit"], one["updated_at"]) for one in summaries], unreadable]
        )
        shown = {"summaries": summaries, "unreadable": unreadable, "ledger": self._store.address}
        return self._own(
            "sweeps.html", version, **shown, words=wording, race=race_finding, minute=format_minute
        )

    def _summary(self, log: LogFiles) -> Summary:
        return self._summaries.current([log], lambda: saved_or_new_summary(log)).value

    def reading(self, names: list[str]) -> Reading[CaseSearch]:
        """One sweep, or the comparison of two."""
        logs = [existing_sweep(self._store, name) for name in names]

        def read() -> CaseSearch:
            pair = pair_sweeps(*logs) if len(logs) == 2 else None
            table = read_table(pair.files if pair else logs[0])
            return CaseSearch(Cases(UnitTexts(table), pair.summary() if pair else summarize_table(table)))

        return self._reports.current(logs, read)

    def report(self, names: list[str]) -> Page:
        reading = self.reading(names)
        return Page(
            lambda: render_report(reading.value.cases, **self._shell(reading.version)), reading.version
        )

    def trend(self, patterns: list[str]) -> Page:
        return Page(lambda: trend.render_html(read_trend(self._store, patterns or ["*"]), **self._shell()))

    def spend(self) -> Page:
        spend = read_spend(self._store, time.time())
        sections = {table.title: by_endpoint(table) for table in reversed(spend_tables(spend))}
        return self._own("spend.html", sections=sections, notes=spend_notes(spend))

    def probes(self) -> Page:
        boxes = history(asyncio.run(open_probes(self._store)).state, time.time(), PROBES_SHOWN)
        return Page(lambda: [history_page(boxes, **self._shell())])

    def problem(self, message: str, *, awaited: bool = False) -> Page:
        """If what is missing is `awaited`, the page turns into it when it appears."""
        return self._own("problem.html", "missing" if awaited else "", message=message)

    def login(self) -> Page:
        return self._own("login.html")

    def _shell(self, version: str = "") -> dict[str, Any]:
        return {"script": self._script, "served": Served(self._root, version)}

    def _own(self, name: str, version: str = "", **context: Any) -> Page:
        return Page(lambda: render_page(_own_asset(name), **self._shell(version), **context), version)
