"""A run's options, declared once for the command's flags, the flow's parameters and the Python API.

This module imports nothing slow, since `--help` reads it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from twoclocks.errors import BadInput


class Option(NamedTuple):
    """How an option is described and checked. `value` names it in help: TIME, N or a word; a switch has none."""

    about: str
    value: str | None = None
    least: int | None = None
    most: int | None = None
    is_flag: bool = True


def _option(default: Any, *description: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*description, **more)})


@dataclass(frozen=True)
class RunOptions:
    """How one run works on a sweep. Times are in seconds."""

    lease: float | None = _option(None, "The longest that this run may take, such as 20m", "TIME")
    partial: bool = _option(False, "Run what fits the lease, rather than refuse a sweep that does not")
    concurrency: int | None = _option(
        None, "Calls in flight at each endpoint; unset, it finds its own", "N", 1, 1024
    )
    max_attempts: int = _option(5, "How often this run may dispatch one unit", "N", 1)
    cases_per_task: int = _option(
        1, "Units in one task run, for endpoints faster than Prefect", "N", 1, 10_000
    )
    label: str | None = _option(
        None, "A word for this run's charges in `twoclocks spend`", "WORD", is_flag=False
    )
    reuse: str | None = _option(None, "Take answers to identical requests from that sweep", "SWEEP")
    reuse_if_exists: str | None = _option(
        None, "The same, but it is no error if there is no such sweep, as in a cold CI cache", "SWEEP"
    )
    fresh: bool = _option(
        False, "Call again, rather than keep the answers; repeated after exit 75, it resumes"
    )
    replace: bool = _option(False, "Take the name from a sweep of other cases")
    margin: float | None = _option(
        None, "Time kept free at the lease's end; unset, it follows the commits", "TIME"
    )
    grace: float | None = _option(
        None, "How long calls in flight may take to land once the run is told to stop", "TIME"
    )
    shard: int = _option(0, "Which share of the cases this run takes, from 0", "N", 0, is_flag=False)
    shards: int = _option(1, "How many shares of the cases there are", "N", 1, 256, is_flag=False)

    def check_margin(self) -> None:
        """For a run in this process. On a worker, the worker's own lease may give a margin its meaning."""
        if self.margin is not None and self.lease is None:
            raise BadInput(
                "--margin is the time kept free at the end of a --lease, and there is no lease. It is not a "
                "tolerance for a gate or a verdict. Remove it, or give --lease."
            )

    def as_parameters(self) -> dict[str, Any]:
        """Those that are not at their defaults, as the sweep flow takes them."""
        changed = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}
        return {
            name: f"{value:f}" if OPTIONS[name].value == "TIME" else value for name, value in changed.items()
        }


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(RunOptions)}


def checked_options(given: Mapping[str, Any], source: str) -> RunOptions:
    """The options as a user gave them. `source` begins the message of any fault."""
    from pydantic import Field, create_model

    from twoclocks.settings import Seconds, Settings
    from twoclocks.settings.validation import validated

    checks: dict[str, Any] = {}
    for declared in fields(RunOptions):
        option = OPTIONS[declared.name]
        kind = Seconds | None if option.value == "TIME" else declared.type
        checks[declared.name] = kind, Field(declared.default, ge=option.least, le=option.most)
    options = RunOptions(
        **dict(validated(create_model("RunOptions", __base__=Settings, **checks), given, source))
    )
    if options.shard >= options.shards:
        raise BadInput(f"{source}: `shard` counts from 0 and must be below `shards`.")
    if options.reuse and options.reuse_if_exists:
        raise BadInput(f"{source}: `reuse` and `reuse_if_exists` both name a sweep. Keep one.")
    if options.fresh and (options.reuse or options.reuse_if_exists):
        raise BadInput(f"{source}: `fresh` asks for new answers and `reuse` for old ones. Keep one.")
    return options
