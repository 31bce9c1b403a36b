"""What a function, a command and a deployed app have in common."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from twoclocks.cases.case import Case
from twoclocks.ledger.sweeps import Error
from twoclocks.masking import in_each_text, mask, mask_output
from twoclocks.providers.thinking import split_thinking
from twoclocks.scrub import without_secrets
from twoclocks.text import excerpt, storable
from twoclocks.transcript import Transcript
from twoclocks.variants.base import App, NoAnswer
from twoclocks.variants.columns import VisibleColumns
from twoclocks.variants.returned import Returned
from twoclocks.variants.runners import Runner


@dataclass(kw_only=True)
class UsersApp(App):
    """An app that is given a case's `visible` columns. `compensation` is its `on_lost` function, if it has one.

    `identity` names the variant too, since two apps with one source can differ in what nothing here can see.
    """

    identity: dict[str, Any]
    visible: VisibleColumns
    timeout_s: float
    on_lost: Literal["hold", "replay", "undo"]
    compensation: Runner | None

    def asked(self, case: Case) -> Any:
        return [self.identity, self.visible.of(case)]

    async def undo(self, case: Case) -> None:
        assert self.compensation is not None
        outcome, stderr = await self.compensation.run(self.visible.of(case), {}, None)
        if not isinstance(outcome, Returned):
            raise NoAnswer(Error.FUNCTION_ERROR, excerpt(without_secrets(outcome.message), 1000), stderr)

    async def close(self) -> None:
        if self.compensation:
            await self.compensation.close()


def unit_variables(case: Case, repeat: int) -> dict[str, str]:
    """What an app's environment says of its unit."""
    return {"TWOCLOCKS_CASE": storable(case.id).replace("\0", ""), "TWOCLOCKS_REPEAT": str(repeat)}


def transcript_of(value: Any, stderr: str = "") -> Transcript:
    """An app's answer, text or any other JSON value, without its secrets."""
    if isinstance(value, str):
        return Transcript(*split_thinking(mask_output(value)), stderr=stderr)
    text = mask(json.dumps(in_each_text(mask_output, value), ensure_ascii=False))
    return Transcript(text, structured=True, stderr=stderr)
