"""Scoring an answer so that a secret neither changes its grade nor is stored with it."""

from dataclasses import replace

from twoclocks.cases.case import Case
from twoclocks.errors import Deferral
from twoclocks.masking import in_each_text, mask, mask_message, unmask
from twoclocks.providers.exchange import Ask
from twoclocks.scoring.base import Score, Scorer
from twoclocks.transcript import Transcript

_PASS_THE_ANSWER_ON = ("judge", "tests")
_WITHHELD = "the answer holds a secret, so the scorer's reason is not kept"


async def masked_score(scorer: Scorer, case: Case, transcript: Transcript, ask: Ask) -> Score:
    """Score a stored output as it was first given, so that a check for a leaked key still fails it.

    A judge and a generated program get the markers instead.
    """
    output = transcript.output
    given = output if scorer.type in _PASS_THE_ANSWER_ON else unmask(output)
    try:
        score = await scorer.grade(case, replace(transcript, output=given), ask)
    except Deferral as why:
        raise type(why)(why.reason, mask_message(why.message), why.not_before) from None
    if given != output:  # Scorers quote answers cut short or in lower case, where no secret would be found.
        return replace(score, why=_WITHHELD, extracted=None, details=None)
    return replace(
        score,
        why=mask_message(score.why),
        extracted=in_each_text(mask, score.extracted),
        details=in_each_text(mask_message, score.details),
    )
