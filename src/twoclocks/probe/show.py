"""A probe as text, for a terminal and for its artifact."""

from typing import Any

from twoclocks.durations import format_time
from twoclocks.ledger.files import Row
from twoclocks.probe.host import Changes, describe, show_value
from twoclocks.probe.noise import SIDES, Noise, ms
from twoclocks.tables import aligned
from twoclocks.text import count

_PATHS = {
    "replay_url": "the replay server at {}",
    "control_plane": "the control plane at {}",
    "local": "a local replay server. That path has no network, so the network's time counts as inference",
}
CAVEAT = "So few samples give no p99. Probes compare best at the same hour of the day."


def describe_probe(probe: Row) -> str:
    against = f"Since probe {probe['previous']}" if probe["previous"] else None
    paragraphs = [
        [f"Probe {probe['commit']} of {probe['box']}, {format_time(probe['at'])}", probe["message"]],
        *(_noise(probe["noise"]) if probe["noise"] else []),
        describe_changes(against, probe["changed"]) if against else [],
        [f"Host baseline {probe['hash'][:12]}:"]
        + [f"  {field:<14} {show_value(value)}" for field, value in probe["baseline"].items()],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def describe_changes(heading: str, changes: Changes) -> list[str]:
    if not changes:
        return [f"{heading}, nothing changed on the host."]
    return [f"{heading}, the host changed:", *(f"  {change}" for change in describe(changes))]


def errors(side: dict[str, Any]) -> str:
    return f"{side['errors']} of {side['calls']}"


def _noise(noise: Noise) -> list[list[str]]:
    table = [["", "errors", "p90", "p50", "first byte p50", "bytes"]]
    for name in SIDES:
        side = noise[name]
        times = (ms(side[figure]) for figure in ("p90_ms", "p50_ms", "first_byte_p50_ms"))
        table.append([name, errors(side), *times, f"{side['bytes'] or '-'}"])
    notes = []
    if estimate := noise["estimate"]:
        total, transport, inference = map(ms, estimate.values())
        notes.append(f"Estimate: total {total} = transport and queue {transport} + inference {inference}.")
    if own := noise["live"]["provider_p50_ms"]:
        notes.append(f"The provider's own timings: {', '.join(f'{k} {ms(v)}' for k, v in own.items())}.")
    if 0 < noise["pairs"] < noise["planned"]:
        why = noise["stopped"] or "Calls kept failing."
        notes.append(f"It stopped after {noise['pairs']} of {noise['planned']} pairs. {why}")
    notes += [f"The replay was {_PATHS[noise['path']].format(noise['replay_url'])}.", CAVEAT]
    heading = f"{noise['model']} at {noise['endpoint']}, {count(noise['pairs'], 'pair')}:"
    return [[heading, *aligned(table)], notes]
