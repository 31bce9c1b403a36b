"""A function's own process. It imports the function once, then calls it for one unit at a time.

Requests come on standard input and replies leave on standard output, both of which the function never sees.
"""

import asyncio
import os
import sys
import traceback
from typing import Any

from twoclocks import masking
from twoclocks.errors import BadInput
from twoclocks.usercode import digests, observe
from twoclocks.usercode.loaded import Loaded, get_ready
from twoclocks.variants import messages
from twoclocks.variants.leftovers import Leftovers
from twoclocks.variants.returned import outcome_of


class _Function:
    """Each public method answers the request of that name."""

    _loaded: Loaded
    _leftovers: Leftovers

    def __init__(self) -> None:
        self._runner = asyncio.Runner()
        self._told = set(os.environ.items())

    def load(self, order: messages.Load) -> messages.Ready | BadInput:
        digests.replaced_variables.update(
            (name, (os.environ.get(name), was)) for name, was in order.replaced.items()
        )
        masking.remember(variables=order.key_variables)
        get_ready(order.ref, order.root, order.ledger)
        try:
            self._loaded = Loaded.named(order.ref, order.root, None, has_version=order.has_version)
            self._loaded.check_takes("case", named=order.arg_names)
        except BadInput as error:
            return error
        self._leftovers = Leftovers()
        changed = [
            name for name, (ours, _) in digests.replaced_variables.items() if os.environ.get(name) != ours
        ]
        return messages.Ready(self._loaded.source(order.case_file), self._loaded.seen(), changed)

    def look_at(self, paths: list[str]) -> dict[str, str | None]:
        return self._loaded.look_at(paths)

    def call(self, order: messages.Call) -> messages.Called:
        os.environ.update(order.variables)
        outcome = self._runner.run(outcome_of(self._traced(order), keep_value=order.keep_value))
        return messages.Called(outcome, self._loaded.seen(), self._leftovers.found())

    async def _traced(self, order: messages.Call) -> Any:
        try:
            return await self._loaded.call(order.columns, **order.args)
        except Exception as error:
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_OURS)
            ]
            print("".join(traceback.format_list(frames)), end="", file=sys.stderr)
            raise

    def news(self) -> messages.News:
        new = {*os.environ.items(), *masking.from_dotenv} - self._told
        self._told |= new
        written = observe.left_to_finish.copy()
        observe.left_to_finish.difference_update(written)
        return messages.News({pair for pair in new if not pair[0].startswith("TWOCLOCKS_")}, written)


_OURS = os.path.dirname(os.path.dirname(__file__))


def main() -> None:
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        function = _Function()
        while request := messages.read(requests):
            name, order, digests.shared_run = request
            reply = getattr(function, name)(order)
            replies.write(messages.packed((reply, function.news())))
            replies.flush()
