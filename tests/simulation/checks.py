"""The invariants, judged from the store's bytes and from what the provider saw."""

from collections import Counter, defaultdict

from simulation.provider import MAX_TOKENS, charged
from simulation.scenario import MIDNIGHT
from twoclocks.calls.slots import DEFAULT_CONCURRENCY
from twoclocks.calls.state import AccountState
from twoclocks.results.audit import Auditor
from twoclocks.results.audit_dollars import passed_in
from twoclocks.results.summary import summarize

_MOVES = ("intent", "answer", "terminal", "deferred")
_CODE = ("function", "undo")


def everything(schedule):
    for invariant, detail in _durable(schedule):
        schedule.world.breach(invariant, detail)
        return  # The other checks take the log to be whole.
    summaries(schedule, finished=True)
    for check in (
        _audited,
        _accounted,
        _true,
        _caps,
        _rates,
        _charged,
        _bought_once,
        _waste,
        _effects,
        _folded,
    ):
        for invariant, detail in check(schedule):
            schedule.world.breach(invariant, detail)


def _latest_plan(rows):
    scheduled = [row for row in rows if row["state"] == "scheduled"]
    return [row for row in scheduled if row["revision"] == scheduled[-1]["revision"]]


def _truth(schedule, scheduled):
    return schedule.truth[scheduled["call_key"], scheduled["expected"]]


def summaries(schedule, *, finished):
    """The product's own summary reads only Parquet. `_true` implies the same of every other schedule."""
    for folder, rows in schedule.disk.logs("sweeps").items() if schedule.scenario.parquet else ():
        summary = summarize(schedule.disk.files(folder))
        if finished and not summary["complete"]:
            schedule.world.breach("finishes", f"the summary of {folder} is not complete")
        for name, variant in summary["variants"].items():
            truths = [_truth(schedule, row) for row in _latest_plan(rows) if row["variant"] == name]
            for scorer in variant["scorers"].keys() - {"agrees"}:
                low, high = variant["scorers"][scorer]["bounds"]
                if not low <= sum(truths) / len(truths) <= high:
                    schedule.world.breach("true rate", f"the bounds of {name} in {folder} miss it")


def _durable(schedule):
    for folder, row in schedule.acknowledged:
        commits = schedule.disk.commits[folder][row.get("commit", 0) - 1 :][:1]
        if not any(all(stored.get(k, v) == v for k, v in row.items()) for c in commits for stored in c):
            yield "durable", f"{folder} acknowledged and lost {row}"


def _audited(schedule):
    for folder, rows in schedule.disk.logs("sweeps").items():
        auditor = Auditor()
        auditor.read(rows)
        auditor.finish()
        for spent in schedule.disk.logs("spend").values():
            for problem in passed_in(spent, folder.rpartition("/")[2]):
                auditor.offend("dollar_caps", {}, problem)
        for name, offenders in auditor.offenders.items():
            yield f"audit {name}", f"{folder}: {offenders[0]}"
        if max(Counter(row["key"] for row in rows if row["state"] == "terminal").values(), default=0) > 1:
            yield "one result", f"{folder} has two terminal records for a key"


def _accounted(schedule):
    """A run that ends in good order, with no rival, leaves each unit of its shard terminal or deferred."""
    for runner in schedule.runners:
        rows, options = _undisturbed(schedule, runner), runner.options
        if {"claim", "end"} <= {row["state"] for row in rows if row["run"] == runner.name}:
            last = {row["key"]: row["state"] for row in rows if row["state"] in _MOVES}
            for row in _latest_plan(rows):
                own = row["position"] % options.shards == options.shard
                if own and last.get(row["key"]) not in ("terminal", "deferred"):
                    yield "accounted", f"{runner.name} ended and left {row['case_id']} {last.get(row['key'])}"


def _undisturbed(schedule, runner):
    """The log up to the run's last record, or nothing if anyone else wrote between its first and its last."""
    rows = schedule.disk.rows[runner.folder]
    own = [at for at, row in enumerate(rows) if row["run"] == runner.name]
    return rows[: own[-1] + 1] if own and own[-1] - own[0] + 1 == len(own) else []


def _true(schedule):
    for folder, rows in schedule.disk.logs("sweeps").items():
        results = {row["key"]: row for row in rows if row["state"] == "terminal"}
        truth = {row["key"]: _truth(schedule, row) for row in rows if row["state"] == "scheduled"}
        for key, row in results.items():
            if row["passed"] is not truth[key] and row["reason"] != "case_rejected":
                yield "true rate", f"{folder} scores {row['case_id']} as {row['passed']}: {row['message']}"
        scores = [row for row in rows if row["state"] == "score"]
        for row in scores:
            if row["scorer"] != "agrees" and row["passed"] is not truth[row["key"]]:
                yield "true rate", f"{folder}: {row['scorer']} scores {row['case_id']} as {row['passed']}"
        scored = {(row["score_key"], row["answered_at"]) for row in scores}
        scored |= {(row["score_key"], row["answered_at"]) for row in rows if row["reason"] == "decided"}
        for row in _latest_plan(rows):
            result = results.get(row["key"])
            wanted = {(key, result["answered_at"]) for key in (row["score_keys"] or "").split() if result}
            if not wanted <= scored:
                yield "finishes", f"{folder} lacks a score of {row['case_id']}"
        last = {row["key"]: row["reason"] for row in rows if row["state"] in _MOVES}
        if any(row["key"] not in results and last.get(row["key"]) != "decided" for row in _latest_plan(rows)):
            yield "finishes", f"{folder} has a unit with no result"


def _model_calls(schedule):
    return [call for call in schedule.provider.seen if call.asked not in _CODE]


def _caps(schedule):
    """Clocks that disagree on the date cannot keep a daily cap."""
    scenario, used = schedule.scenario, Counter()
    dated = not (scenario.skewed and MIDNIGHT - scenario.epoch < 3 * 3600)
    for call in _model_calls(schedule):
        day = (scenario.epoch + call.at) // 86_400
        used["requests_per_day", day] += dated
        used["tokens_per_day", day] += dated * call.tokens
        used["dollars_per_day", day] += dated * call.nanodollars
        used["tokens_total", None] += call.tokens * (call.at < 86_400)  # The calm runs lift it.
    for (limit, _), counted in used.items():
        amount = counted / 1e9 if limit.startswith("dollars") else counted
        if amount > dict(scenario.limits).get(limit, amount):
            yield "caps", f"the endpoint counted {amount} against {limit} {dict(scenario.limits)[limit]}"


def _rates(schedule):
    """Tokens are paced by what calls are expected to use, so each of the latest few may pass that a little."""
    calls = [] if schedule.scenario.skewed else _model_calls(schedule)
    for limit, ceiling in schedule.scenario.limits:
        for last in calls if limit.endswith("minute") else ():
            minute = [call for call in calls if 0 <= last.at - call.at < 60]
            amount = sum(call.tokens if limit.startswith("tokens") else 1 for call in minute)
            if amount > ceiling + 3 * MAX_TOKENS * limit.startswith("tokens"):
                yield "rates", f"the endpoint counted {amount} against {limit} {ceiling} at {last.at:.2f} s"
                break


def _charged(schedule):
    """The spend log never shows less than a run used."""
    spare_by_run = charged(schedule.disk)
    for call in _model_calls(schedule):
        used = {"requests": 1, "tokens": call.tokens, "nanodollars": call.nanodollars}
        spare_by_run.subtract({(call.process.name, name): amount for name, amount in used.items()})
    for (run, name), spare in spare_by_run.items():
        if spare < 0:
            yield "charged", f"{run} used {-spare} {name} that the spend log does not show"


def _bought_once(schedule):
    """An answer that an edited-out unit gets from an old run, after a new one has started, comes too late."""
    for folder, rows in schedule.disk.logs("sweeps").items():
        asks, claimed, answered = {}, {}, defaultdict(list)
        for row in rows:
            if row["state"] == "scheduled":
                asks[row["key"]] = row["call_key"], row["variant"]
            elif row["state"] == "claim":
                claimed[row["run"]] = row["commit"]
            elif row["state"] == "reply" and row["output"] is not None:
                answered[row["call_key"]].append(row)
            elif row["state"] == "call" and any(
                reply["run"] == row["run"] or reply["commit"] < claimed[row["run"]]
                for reply in answered[row["call_key"]]
            ):
                yield "bought once", f"{folder}: {row['run']} repeats a recorded call for {row['case_id']}"
            elif row["output"] is not None:
                answered[asks[row["key"]]].append(row)
            elif row["state"] == "intent" and any(
                answer["key"] == row["key"] or answer["commit"] < claimed[row["run"]]
                for answer in answered[asks[row["key"]]]
            ):
                yield (
                    "bought once",
                    f"{folder}: {row['run']} asks {row['variant']} again for {row['case_id']}",
                )


def _waste(schedule):
    """Answers that were paid for and never committed. A run that ends in good order, and alone, has none."""
    for runner in schedule.runners:
        own = [row for row in schedule.disk.rows[runner.folder] if row["run"] == runner.name]
        rough = runner.killed or runner.wakes or runner.lost_ledger or not _undisturbed(schedule, runner)
        # A run with no timed call behind it cannot know that the next will not fit its lease.
        timed = {r["detail"] for r in own if r["state"] == "preflight" and not r["reason"]}
        for model in (*schedule.scenario.models, "judge", "agent"):
            fates = ("answered", "cut") if any(f'"{model}"' in detail for detail in timed) else ("answered",)
            calls = [c for c in _model_calls(schedule) if c.process is runner and c.asked == model and c.case]
            paid = sum(call.fate in fates for call in calls)
            kept = {
                intent["attempt_id"]
                for intent in _answered_intents(schedule.disk.rows[runner.folder])
                if (intent["run"], intent["variant"]) == (runner.name, model)
            }
            if model in ("judge", "agent"):
                kept = [
                    row for row in own if row["state"] == "reply" and row["model"] == model and row["output"]
                ]
            if paid - len(kept) > bool(rough) * (runner.options.concurrency or DEFAULT_CONCURRENCY):
                yield "paid twice", f"{runner.name} lost {paid - len(kept)} answers of {model}"


def _answered_intents(rows):
    """An answer that lands after a newer run has asked again counts as lost by the run that was late."""
    latest = {}
    for row in rows:
        if row["state"] == "intent":
            latest[row["key"]] = row
        elif row["output"] and row["attempt"]:
            yield latest[row["key"]]


def _effects(schedule):
    calls = defaultdict(list)
    for call in schedule.provider.seen:
        if call.asked in _CODE:
            calls[call.process.folder, call.case].append(call)
    for (folder, case), made in calls.items():
        runs = [call for call in made if call.asked == "function"]
        if schedule.scenario.on_lost == "hold":
            rows = schedule.disk.rows[folder]
            releases = sum((r["state"], r["run"], r["case_id"]) == ("deferred", None, case) for r in rows)
            if len(runs) > 1 + releases:
                yield "held", f"{folder}: {case} ran {len(runs)} times with {releases} releases"
        elif schedule.scenario.on_lost == "undo":
            undone = sum(call.asked == "undo" and call.fate == "answered" for call in made)
            if len(runs) > 1 + undone:
                yield "compensated", f"{folder}: {case} ran {len(runs)} times and was undone {undone} times"


def _folded(schedule):
    """At each checkpoint, a reader must get what the commits up to it would have given."""
    disk = schedule.disk
    for folder in disk.logs("spend"):
        files, whole, folded = disk.files(folder), AccountState(), 0
        for first, last, size in files.checkpoints():
            whole.apply(files.records([files.commit_path(number) for number in range(folded + 1, last + 1)]))
            short, folded = AccountState(), last
            short.apply(files.records([files.checkpoint_path(first, last, size)]))
            if _spend_state(whole) != _spend_state(short):
                yield "checkpoints", f"{folder} differs from its checkpoint at {last}"
    for folder, rows in disk.logs("sweeps").items():
        if list(disk.files(folder).rows()) != rows:
            yield "checkpoints", f"{folder} differs from its checkpoints"


def _spend_state(state):
    return vars(state) | {"_used": +state._used}
