"""From a baseline and its pairs to a probe's record."""

from dataclasses import asdict
from typing import Any

from twoclocks.errors import Reason
from twoclocks.ledger.files import Row
from twoclocks.probe.host import Baseline, baseline_hash, changed, describe, lowered
from twoclocks.probe.noise import broken, diagnose, noise_budget
from twoclocks.probe.pairs import Pairs
from twoclocks.probe.records import ProbeLog, ProbeRecord, commit


async def conclude(log: ProbeLog, box: str, baseline: Baseline, pairs: Pairs | None, **columns: Any) -> Row:
    """Compare with the box's earlier probes, and commit. The outcome is `completed`, `failed` or `deferred`."""
    await log.refresh()
    earlier = log.state.probes(box)
    changes = changed(earlier[-1]["baseline"], baseline) if earlier else {}
    noise, outcome = None, "completed"
    diagnosis, message = "healthy", "No limit was lowered." if earlier else "The first baseline of this box."
    if pairs:
        noise = noise_budget(pairs, [probe["noise"] for probe in earlier if probe["noise"]])
        diagnosis, message = diagnose(noise)
        cut_off = pairs.stopped and pairs.stopped.reason in (Reason.INTERRUPTED, Reason.LEASE_ENDING)
        if broken(noise):
            outcome = "failed"
        elif cut_off or not noise["pairs"]:
            outcome = "deferred"
    if less := describe(lowered(changes)):
        diagnosis = diagnosis if outcome == "failed" else "lowered_limit"
        outcome = "failed"
        message = f"A limit of {box} was lowered: {', '.join(less)}.{f' {message}' if pairs else ''}"
    record = ProbeRecord(
        box=box,
        baseline=baseline,
        hash=baseline_hash(baseline),
        previous=earlier[-1]["commit"] if earlier else None,
        changed=changes,
        noise=noise,
        samples=[asdict(sample) for sample in pairs.samples] if pairs else [],
        diagnosis=diagnosis,
        message=message,
        outcome=outcome,
        **columns,
    )
    return await commit(log, record)
