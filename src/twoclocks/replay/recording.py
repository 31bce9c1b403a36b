"""A recording: one JSON line for each reply that a model gave."""

from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError

from twoclocks.errors import BadInput
from twoclocks.providers.envelope import parsed
from twoclocks.settings import Settings

MAX_RECORDING_BYTES = 512 * 2**20
MAX_LATENCY_S = 3600.0


class Recorded(Settings):
    """A recorded reply to the last user message, `prompt`. Other fields, such as a case's id, are ignored."""

    model_config = ConfigDict(extra="ignore")

    model: str
    prompt: str
    reply: str | None
    finish_reason: str | None = None
    prompt_tokens: int | None = Field(default=None, ge=0)
    completion_tokens: int | None = Field(default=None, ge=0)
    latency_s: float | None = Field(default=None, ge=0, le=MAX_LATENCY_S)


def read_recording(path: Path) -> list[Recorded]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_RECORDING_BYTES + 1)
        if len(data) > MAX_RECORDING_BYTES:
            raise BadInput(f"{path} is larger than {MAX_RECORDING_BYTES >> 20} MiB. Split the recording.")
        lines = data.decode("utf-8-sig").split("\n")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    recording = [_line(line, f"{path}, line {at}") for at, line in enumerate(lines, 1) if line.strip()]
    if not recording:
        raise BadInput(f"{path} holds no replies. Each line needs `model`, `prompt` and `reply`.")
    return recording


def _line(line: str, where: str) -> Recorded:
    if not isinstance(fields := parsed(line), dict):
        raise BadInput(f"{where}: not a JSON object. Write one a line, with `model`, `prompt` and `reply`.")
    try:
        return Recorded.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadInput(f"{where}: correct `{''.join(map(str, fault['loc']))}`. {fault['msg']}.") from None
