"""Changes to our own part of a request, made where a model's refusal says exactly what it wants. No I/O.

They apply as a call is sent, after its key is made, and never to a value that the user set.
"""

import re
from dataclasses import dataclass, replace

from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, ReplyKind, Request
from twoclocks.providers.params import CAP_FIELDS

_LARGEST_CAP = re.compile(
    r"output tokens per min\w*(?: \(OTPM\))?: Limit (\d{1,9})"
    r"|max_(?:completion_)?tokens\W{1,3}(?:must be (?:less than or equal to|at most|<=) \W?|\d+ > )(\d{1,9})"
    r"|supports at most (\d{1,9}) completion tokens",
    re.I,
)


@dataclass
class Adaptation:
    """What one model at one endpoint has asked for in this run. No change is undone, so resending ends."""

    cap_field: str | None = None
    largest_cap: int | None = None
    refuses_plugin: bool = False
    refuses_usage: bool = False

    def applied(self, request: Request) -> Request:
        """The request as it is to be sent."""
        if request.path == "/rerank" or self == _NONE:
            return request
        body, cap, field = dict(request.body), request.max_tokens, _cap_field(request)
        if field:
            given = body.pop(field)
            if request.default_cap and self.largest_cap and self.largest_cap < given:
                given, cap = self.largest_cap, cap // given * self.largest_cap
            body[self.cap_field or field] = given
        if request.added_usage and self.refuses_usage:
            del body["stream_options"]
        if request.added_plugin and self.refuses_plugin and (own := body.pop("plugins")[:-1]):
            body["plugins"] = own
        return replace(request, body=body, max_tokens=cap)

    def learn(self, reply: Reply, endpoint: Endpoint, sent: Request) -> str | None:
        """Take in a refusal. Gives a sentence for the user if it leads to a new change."""
        if reply.kind is not ReplyKind.MISCONFIGURED or sent.path == "/rerank":
            return None
        field = _cap_field(sent)
        if field and reply.cause == "cap" and endpoint.may_rename_cap and not self.cap_field:
            self.cap_field = next(name for name in CAP_FIELDS if name != field)
            return f"refuses {field}, so the same cap is sent as {self.cap_field}."
        stated = _LARGEST_CAP.search(reply.message)
        largest = int(stated[stated.lastindex or 1]) if stated else 0
        if sent.default_cap and 0 < largest < min(sent.max_tokens, self.largest_cap or sent.max_tokens):
            self.largest_cap = largest
            return f"allows {largest:,} output tokens, so the default cap of {sent.max_tokens:,} is lowered to that."
        names_plugin = reply.cause == "params" and re.search("plugin|context-compression", reply.message)
        if sent.added_plugin and names_plugin and not self.refuses_plugin:
            self.refuses_plugin = True
            return "refuses the plugin entry that turns prompt compression off, so that is left out."
        if sent.added_usage and "stream_options" in reply.message and not self.refuses_usage:
            self.refuses_usage = True
            return "refuses stream_options, so its streams are not asked for their usage."
        return None


_NONE = Adaptation()


def _cap_field(request: Request) -> str | None:
    """None for a cap that is an app's own, which is never changed."""
    is_ours = not request.verbatim or (
        request.path == "/chat/completions" and request.set_by_us & {*CAP_FIELDS}
    )
    return next((name for name in CAP_FIELDS if name in request.body), None) if is_ours else None
