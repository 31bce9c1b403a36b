"""One attempt at a conversation with scripted turns. It changes nothing in the world, so it is never held."""

from twoclocks.calls.due import while_due
from twoclocks.errors import Deferral, LastingDeferral
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, Request
from twoclocks.sweep.answers import with_calls
from twoclocks.sweep.plan import Unit
from twoclocks.sweep.run import SweepRun
from twoclocks.transcript import Transcript
from twoclocks.variants.model import ModelVariant


async def run_turns(run: SweepRun, unit: Unit, variant: ModelVariant) -> Transcript:
    """The last reply, with every call. The unit's intent is committed. Raises `NoAnswer` or `Deferral`."""
    recorded = run.recorded_calls(unit, "case")

    async def ask(endpoint: Endpoint, request: Request) -> Reply:
        """Each call has `max_attempts` of its own, or a long conversation would run out of them."""

        async def attempt() -> Reply | Deferral:
            try:
                return await recorded.ask(endpoint, request)
            except Deferral as why:
                return why

        if why := await while_due(attempt, run.lease, run.options.max_attempts):
            raise LastingDeferral(*why.args)
        return recorded.exchanges[-1].reply

    transcript = await variant.answer(unit.case, ask)
    latency_s = sum(exchange.reply.latency_s for exchange in recorded.exchanges)
    return with_calls(transcript, recorded.exchanges, latency_s)


def turns_left(run: SweepRun, name: str, variant: ModelVariant) -> list[int]:
    """How many calls each of the variant's unanswered units has yet to buy. Each counts for one at least."""
    units = (unit for unit in run.unfinished() if unit.variant == name and not run.stored.place(unit))
    return [
        max(variant.calls_for(unit.case) - len(set(run.state.app_replies.get(unit.key, ()))), 1)
        for unit in units
    ]
