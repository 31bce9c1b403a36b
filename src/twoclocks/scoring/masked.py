"""Scoring an answer so that a secret neither changes its grade nor is stored with it."""

import json
from dataclasses import replace

from twoclocks.cases.case import Case
from twoclocks.errors import Deferral
from twoclocks.ledger.sweeps import EVERY_PART
from twoclocks.masking import in_each_text, mask, mask_message, unmask
from twoclocks.providers.exchange import Ask
from twoclocks.scoring.base import Score, Scorer
from twoclocks.transcript import LazyCalls, Transcript
from twoclocks.transcript_json import with_each_text

_PASS_THE_ANSWER_ON = ("judge", "tests")
_WITHHELD = "the answer holds a secret, so the scorer's reason is not kept"


async def masked_score(
    scorer: Scorer, case: Case, transcript: Transcript, ask: Ask, baseline: Transcript | None = None
) -> Score:
    """Score a stored transcript as it was first given, so that a check for a leaked key still fails it.

    A judge and a generated program get the markers instead. `baseline` is for a scorer that needs it.
    """
    if transcript.stopped and not baseline:
        wrong = Score(False, transcript.stopped)
        return replace(wrong, parts={EVERY_PART: wrong}) if scorer.may_have_parts else wrong
    secrets = _Secrets()
    if scorer.type not in _PASS_THE_ANSWER_ON:
        transcript, baseline = secrets.restored(transcript), baseline and secrets.restored(baseline)
    try:
        if baseline:
            score = await scorer.compare(case, transcript, baseline, ask)
        else:
            score = await scorer.grade(case, transcript, ask)
    except Deferral as why:
        raise type(why)(why.reason, mask_message(why.message), why.not_before) from None
    return _masked(score, withhold=secrets.shown)


class _Secrets:
    """Puts secrets back. `shown` says whether a scorer met one: the calls count only if it read them."""

    shown = False

    def restored(self, transcript: Transcript) -> Transcript:
        output = self._unmasked(transcript.output)
        if transcript.structured and self.shown:  # A secret may hold a quote, which JSON escapes.
            output = json.dumps(in_each_text(unmask, json.loads(transcript.output)), ensure_ascii=False)
        calls = LazyCalls(lambda: with_each_text(self._unmasked, transcript.calls))
        return replace(transcript, output=output, calls=calls)

    def _unmasked(self, text: str) -> str:
        given = unmask(text)
        self.shown |= given != text
        return given


def _masked(score: Score, *, withhold: bool) -> Score:
    parts = score.parts and {
        mask(name): _masked(part, withhold=withhold) for name, part in score.parts.items()
    }
    if withhold:  # Scorers quote answers cut short or in lower case, where no secret would be found.
        return replace(score, why=_WITHHELD, extracted=None, details=None, parts=parts)
    return replace(
        score,
        why=mask_message(score.why),
        extracted=in_each_text(mask, score.extracted),
        details=in_each_text(mask_message, score.details),
        parts=parts,
    )
