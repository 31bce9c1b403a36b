"""What one answer took, as first recorded."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Cost:
    """None means unknown. `calls` is None for an app that is not metered. `latency_s` leaves out waits for pacing."""

    calls: int | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    latency_s: float | None = None
