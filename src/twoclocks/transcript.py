"""What a variant gave for one case."""

from dataclasses import dataclass, field

from twoclocks.cost import Cost


@dataclass(frozen=True, slots=True)
class Transcript:
    """`output` is what is scored, and `truncated` means that an output cap cut it off.

    `structured` says that the output is the JSON of a value that a function returned.
    """

    output: str
    thinking: str = ""
    truncated: bool = False
    served_model: str | None = None
    structured: bool = False
    cost: Cost = field(default_factory=Cost)
