"""When deferred work comes due again within the same run."""

from collections.abc import Awaitable, Callable

from twoclocks.calls.health import LONGEST_WAIT_S
from twoclocks.calls.lease import Lease
from twoclocks.errors import Deferral, Reason

_COMES_DUE = {
    Reason.THROTTLED,
    Reason.TIMEOUT,
    Reason.SERVER_ERROR,
    Reason.APP_DEFERRED,
    Reason.JUDGE_UNREADABLE,
    Reason.INTERRUPTED,
}


def due_in(reason: str | None, stated_s: float | None, tries: int, lease: Lease) -> float | None:
    """The wait before a call, deferred `tries` times, is dispatched anew. None leaves it to a later run."""
    wait_s = min(2.0 ** min(tries - 1, 6), 60.0) if stated_s is None else stated_s
    return wait_s if reason in _COMES_DUE and wait_s <= LONGEST_WAIT_S and wait_s < lease.usable_s else None


async def while_due(attempt: Callable[[], Awaitable[object]], lease: Lease, most: int) -> Deferral | None:
    """Make the attempt again while it gives a deferral that comes due. Gives the deferral that is left, if any."""
    tries = 0
    while isinstance(why := await attempt(), Deferral):
        stated_s = None if why.not_before is None else why.not_before - lease.clock.wall()
        wait_s = due_in(why.reason, stated_s, tries := tries + 1, lease)
        if wait_s is None or tries >= most or lease.refusal():
            return why
        await lease.sleep(wait_s)
    return None
