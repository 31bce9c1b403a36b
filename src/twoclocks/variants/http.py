"""The variant that is a deployed app: one HTTP request for each unit."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from twoclocks.calls.health import LONGEST_WAIT_S
from twoclocks.cases.case import Case
from twoclocks.errors import Deferral, Reason, RepeatableDeferral
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.client import CONNECT_TIMEOUT_S, failed_call, open_pool, read_body
from twoclocks.providers.waits import stated_wait
from twoclocks.scrub import without_secrets
from twoclocks.text import excerpt
from twoclocks.transcript import Transcript
from twoclocks.variants.base import Access, App, AppCalls, NoAnswer
from twoclocks.variants.http_request import RequestTemplate
from twoclocks.variants.users_app import UsersApp, transcript_of

_UNSTATED_WAIT_S = 1.0
# These would meet every case alike, and say that the app was not reached.
_WRONG_SETTINGS = {401, 403, 405, 407, *range(300, 400)}


@dataclass(kw_only=True)
class HttpVariant(UsersApp):
    """`output` is the path to the answer in a JSON reply, or None for the whole reply."""

    request: RequestTemplate
    output: str | None
    _pool: httpx.AsyncBaseTransport | None = field(default=None, init=False)
    _throttled_until: float = field(default=0.0, init=False)

    def check_cases(self, cases: Sequence[Case]) -> None:
        for case in cases if self.compensation else ():
            self.visible.of(case)

    @contextlib.asynccontextmanager
    async def ready(self, new_access: Callable[[], Access | None]) -> AsyncIterator[App]:
        """After a throttle, the other units wait too, or each would spend an attempt on it."""
        while (wait_s := self._throttled_until - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)
        yield self

    def asked(self, case: Case) -> Any:
        return [self.identity, self.request.asked(case)]

    async def answer(self, case: Case, repeat: int, calls: AppCalls) -> Transcript:
        request = self.request.filled_in(case)
        # Connecting gives up before the unit's time does, so that a request that never left is known as one.
        request.extensions["timeout"] = {"connect": min(CONNECT_TIMEOUT_S, 0.8 * self.timeout_s)}
        self._pool = self._pool or open_pool(self.request.origin)[1]
        try:
            async with contextlib.aclosing(await self._pool.handle_async_request(request)) as response:
                text = (await read_body(response)).decode(response.encoding or "utf-8", "replace")
        except Exception as error:  # httpx, aiohttp and the OS each have their own ways to fail.
            failure = failed_call(error, request.url.netloc.decode(), self.timeout_s)
            kind = Deferral if failure.may_have_run else RepeatableDeferral
            raise kind(Reason(failure.kind.value), without_secrets(failure.message)) from None
        if not response.is_success:
            refusal = _refusal(response, text)
            if isinstance(refusal, Deferral) and refusal.reason is Reason.THROTTLED:
                wait_s = _UNSTATED_WAIT_S if refusal.not_before is None else refusal.not_before - time.time()
                self._throttled_until = time.monotonic() + (wait_s if wait_s <= LONGEST_WAIT_S else 0)
            raise refusal
        return transcript_of(text if self.output is None else _at(self.output, text))

    async def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            await pool.aclose()
        await super().close()


def _refusal(response: httpx.Response, text: str) -> Exception:
    status, now = response.status_code, time.time()
    message = f"The app answered {status}{': ' if text.strip() else '.'}{_quoted(text)}"
    wait_s = stated_wait(response.headers, "", (), now)
    not_before = None if wait_s is None else now + wait_s
    if status == 429:
        return RepeatableDeferral(Reason.THROTTLED, message, not_before)
    if status >= 500 or status == 408:
        return Deferral(Reason.SERVER_ERROR, message, not_before)
    if status == 303:  # It has acted, and says where the result is.
        return NoAnswer(Error.FUNCTION_ERROR, f"{message} No redirect is followed.")
    if status in _WRONG_SETTINGS:
        return RepeatableDeferral(Reason.MISCONFIGURED, f"{message} Check the `url` and `headers`.")
    return NoAnswer(Error.CASE_REJECTED, message)


def _at(path: str, text: str) -> Any:
    """The value at a path such as `choices[0].text` or `choices.0.text`."""
    with contextlib.suppress(ValueError, LookupError, RecursionError):
        value = json.loads(text.removeprefix("\ufeff"))
        for step in filter(None, path.removeprefix("$.").replace("[", ".").replace("]", "").split(".")):
            value = (
                value[int(step)]
                if isinstance(value, list)
                else value[step]
                if isinstance(value, dict)
                else None
            )
        if value is not None:
            return value
    raise NoAnswer(Error.FUNCTION_ERROR, f"The reply holds nothing at `{path}`: {_quoted(text)}")


def _quoted(text: str) -> str:
    return excerpt(without_secrets(text[:20_000]), 300)
