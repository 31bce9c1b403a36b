"""The variant that is a program in any language: a case on standard input, and the answer on standard output."""

import asyncio
import errno
import json
from dataclasses import dataclass
from pathlib import Path

from twoclocks.cases.case import Case
from twoclocks.errors import Exit, Reason, RepeatableDeferral
from twoclocks.ledger.sweeps import Error
from twoclocks.text import storable
from twoclocks.transcript import Transcript
from twoclocks.usercode.program import ProgramFiles
from twoclocks.variants.base import AppCalls, NoAnswer
from twoclocks.variants.child import AppEnvironment, Child, ending
from twoclocks.variants.users_app import UsersApp, transcript_of, unit_variables

MAX_OUTPUT_BYTES = 8 << 20


@dataclass(kw_only=True)
class CommandVariant(UsersApp):
    """A command that is run in `folder`, once for each unit. With a `version`, it has no `files` to watch."""

    argv: list[str]
    folder: Path
    environment: AppEnvironment
    files: ProgramFiles | None

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        self._check_files()
        access = calls.new_access()
        environment = self.environment.given(access) | unit_variables(case, repeat)
        with calls.admit(access):
            status, output, stderr = await self._run(case, environment)
        self._check_files()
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
        return transcript_of(text, stderr)

    async def _run(self, case: Case, environment: dict[str, str]) -> tuple[int, bytearray, str]:
        output, too_long = bytearray(), asyncio.get_running_loop().create_future()

        def keep(data: bytes) -> None:
            if not too_long.done():
                output.extend(data)
                if len(output) > MAX_OUTPUT_BYTES:
                    too_long.set_result(None)

        child = Child(keep)
        try:
            await child.start(self.argv, self.folder, environment)
        except OSError as error:
            hint = " A script needs a first line like #!/bin/sh." if error.errno == errno.ENOEXEC else ""
            message = f"{self.argv[0]} cannot be started: {error.strerror}.{hint}"
            raise RepeatableDeferral(Reason.MISCONFIGURED, message) from None
        try:
            child.write(
                storable(json.dumps(self.visible.of(case), ensure_ascii=False)).encode() + b"\n", last=True
            )
            await asyncio.wait([child.finished, too_long], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await child.end()
        return child.finished.result(), output, child.take_stderr()

    def _check_files(self) -> None:
        if self.files:
            self.files.check()

    async def close(self) -> None:
        if self.files:
            self.files.close()
        await super().close()
