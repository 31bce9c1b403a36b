"""The variant that is a program in any language: a case on standard input, and the answer on standard output."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from twoclocks.cases.case import Case
from twoclocks.errors import Exit, Reason, RepeatableDeferral
from twoclocks.ledger.sweeps import Error
from twoclocks.masking import mask_output
from twoclocks.providers.thinking import split_thinking
from twoclocks.text import storable
from twoclocks.transcript import Transcript
from twoclocks.variants.base import App, AppCalls, NoAnswer
from twoclocks.variants.child import AppEnvironment, Child, ending
from twoclocks.variants.columns import VisibleColumns
from twoclocks.variants.compensation import Compensation

MAX_OUTPUT_BYTES = 8 << 20


@dataclass
class CommandVariant(App):
    """A command that is run in `folder`, once for each unit."""

    argv: list[str]
    folder: Path
    environment: AppEnvironment
    identity: dict[str, Any]
    visible: VisibleColumns
    timeout_s: float
    on_lost: Literal["hold", "replay", "undo"]
    compensation: Compensation

    def asked(self, case: Case) -> Any:
        return [self.identity, self.visible.of(case)]

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        access = calls.new_access()
        unit = {"TWOCLOCKS_CASE": storable(case.id).replace("\0", ""), "TWOCLOCKS_REPEAT": str(repeat)}
        with calls.admit(access):
            status, output, stderr = await self._run(case, self.environment.given(access) | unit)
        if len(output) > MAX_OUTPUT_BYTES:
            raise NoAnswer(
                Error.FUNCTION_ERROR, f"The command printed more than {MAX_OUTPUT_BYTES >> 20} MiB.", stderr
            )
        said = f": {stderr.splitlines()[-1]}" if stderr else "."
        if status == Exit.UNFINISHED:
            raise RepeatableDeferral(Reason.APP_DEFERRED, f"The command {ending(status)}{said}")
        if status:
            raise NoAnswer(Error.FUNCTION_ERROR, f"The command {ending(status)}{said}", stderr)
        text = output.decode("utf-8-sig", "replace").rstrip("\r\n")
        return Transcript(*split_thinking(mask_output(text)), stderr=stderr)

    async def _run(self, case: Case, environment: dict[str, str]) -> tuple[int, bytearray, str]:
        output, too_long = bytearray(), asyncio.get_running_loop().create_future()

        def keep(data: bytes) -> None:
            if not too_long.done():
                output.extend(data)
                if len(output) > MAX_OUTPUT_BYTES:
                    too_long.set_result(None)

        child = Child(keep)
        await child.start(self.argv, self.folder, environment)
        try:
            child.write(
                storable(json.dumps(self.visible.of(case), ensure_ascii=False)).encode() + b"\n", last=True
            )
            await asyncio.wait([child.finished, too_long], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await child.end()
        return child.finished.result(), output, child.take_stderr()

    async def undo(self, case: Case) -> None:
        await self.compensation.run(self.visible.of(case))
