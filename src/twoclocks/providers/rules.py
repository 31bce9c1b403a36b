"""What a failure means. The first rule whose status and words both fit decides.

Words are read only under statuses where they can mean what they seem to: a 429 that asks for a shorter
prompt is still a throttle, and a 503 about daily maintenance is no quota.
"""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

from twoclocks.providers.allowances import DAY_S
from twoclocks.providers.exchange import Allowance, Period, ReplyKind

LONGEST_THROTTLE_S = 900.0


@dataclass(frozen=True, slots=True)
class Rule:
    """One kind of failure, known by its statuses and a pattern in its words. `cause` names its remedy."""

    kind: ReplyKind
    statuses: Container[int]
    pattern: str = ""
    cause: str = ""
    period: Period | None = None


_CLIENT = range(400, 500)
_REFUSED = frozenset(_CLIENT) - {402, 408, 429}
_NOT_A_LIMIT = _REFUSED | {500, 502}
_LIMITED = (400, 402, 403, 429)

_BAD_KEY = (
    r"^(?=.*(api[ _-]?key|authenticat|authori[sz]ation|credentials))"
    r".*(invalid(?!_request|_argument)|incorrect|not valid|a valid|expired|missing|leaked|revoked)"
)
_MODEL = (
    r"model_not_|(unknown|invalid|valid|no such)[ _]model|decommissioned|deploymentnotfound"
    r"|\bmodels?\b.{0,120}(not found|not exist|not supported by any|retired|no longer)"
    r"|not_found_error.{0,20}model"
)
_CAP = r"max_(completion_)?tokens"
_CAP_NAME = (
    rf"(unsupported(?![ _]value)|unrecogni[sz]ed|unknown|extra_forbidden).{{0,80}}{_CAP}|use \W?{_CAP}\W? instead"
    rf"|{_CAP}\W{{1,3}}(is )?(not (supported|allowed|permitted)|unsupported|extra inputs)"
)
_BAD_FIELD = (
    r"(unsupported|unknown|unrecogni[sz]ed)[ _](parameter|value|name|field|request argument)|extra_forbidden"
    rf"|{_CAP}\W{{1,3}}(must be (less|at most)|\d+ > \d+)"
)
_OVERFLOW = (
    r"context[ _](length|window|size|limit)|maximum (context|prompt|model|sequence) length|input token count"
    r"|(prompt|input|message|query|document|text|string)s? (\(\d+ tokens\) )?(is |are |was )?too (long|large)"
    r"|reduce the length|tokens_limit_reached|above_max_length|must have less than \d+ (tokens|char)"
    r"|max_new_tokens` must be <=|exceeded model token limit|too many (input )?tokens(?!.{0,40}(per|wait))"
)
_CROWDED = r"^(?!.*exceed_context_size_error).*context size has been exceeded"
_FILTER = (
    r"content[ _-]?(filter|policy|management|moderation)|prohibited_content|invalid_prompt|flagged_input"
    r"|(input|prompt|content|message) (was |is |has been )?flagged|moderation|inappropriate content"
    r"|safety (system|filter|reasons)|responsibleaipolicy|error_type: refusal|\b(reasons|patterns): "
    r"|content exists risk"
)
_THIS_CASE = (
    r"failed_generation|json_validate_failed|tool_use_failed|surrogate|tokeni[sz]ation error"
    r"|error_type: tokenizer"
    r"|\b(content|input|prompt|text|query|document)s?\b.{0,30}(non-empty|not be empty)"
)
_CREDIT = (
    r"insufficient[ _](quota|credit|balance|funds)|credit[ _]balance|billing_(error|hard_limit|not_active)"
    r"|blocked_api_access|(out of|no|more|not enough) credits|credits? (are |is )?(depleted|exhausted)"
    r"|payment[ _]required|key limit exceeded"
)
_SPENT = r"(?=.*(limit|quota|allowance|allocation|used up|exceed|credits|budget))"
_MONTH = rf"^{_SPENT}.*(monthly|per[ _-]?month|(this|/ ?)month|spend[ _]limit|usage_limit_exceeded)"
_DAY = rf"^{_SPENT}.*(daily|(per|by)[ _-]?(1 )?day|/ ?day|\b[rt]pd\b|per 86400|for today|per 24 ?h)"
_MINUTE = r"(per|by)[ _-]?(min|sec)|\b[rt]p[ms]\b"
_SOME_QUOTA = r"usage limit|quota.{0,20}(exceeded|replenished)|out of.{0,20}quota"
_THROTTLE = r"rate[ _-]?limit|too[ _]many[ _]requests|slow[ _]down|resource_exhausted|queue_exceeded|throttl"

_ZERO = Rule(ReplyKind.MISCONFIGURED, (403, 429), r"\blimit:? 0(?![.,]?\d)|quotavalue: 0\b", "plan")
_TOO_BIG = Rule(ReplyKind.REJECTED, _CLIENT, r"request[ _]too[ _]large|context_length_exceeded", "size")
_DAILY = Rule(ReplyKind.QUOTA, (402, 403, 429), _DAY, period="day")
_MONTHLY = Rule(ReplyKind.QUOTA, _LIMITED, _MONTH, period="month")
_THROTTLED = Rule(ReplyKind.THROTTLED, (429,))
_LONG_WAIT = Rule(ReplyKind.QUOTA, (403, 429), r"usage limit|weekly|per week", period="unstated")

RULES = (
    # These read like a refusal of the request, and are none.
    Rule(ReplyKind.TRUNCATED, (400,), r"max_tokens or model output limit was reached"),
    Rule(ReplyKind.SERVER_ERROR, (400, 500), _CROWDED, "crowded"),
    # Every case would fail alike.
    Rule(ReplyKind.MISCONFIGURED, range(300, 400), cause="redirect"),
    Rule(ReplyKind.MISCONFIGURED, (401,), cause="key"),
    Rule(ReplyKind.MISCONFIGURED, (407, 511), cause="proxy"),
    Rule(ReplyKind.MISCONFIGURED, (410,), cause="model"),
    Rule(ReplyKind.MISCONFIGURED, (400,), r"code: prompt_not_recorded"),
    _ZERO,
    Rule(ReplyKind.MISCONFIGURED, (400, 403), _BAD_KEY, "key"),
    Rule(ReplyKind.MISCONFIGURED, (400, 422), _CAP_NAME, "cap"),
    Rule(ReplyKind.MISCONFIGURED, (400, 422), _BAD_FIELD, "params"),
    # This case will always fail, and others need not.
    _TOO_BIG,
    Rule(ReplyKind.REJECTED, _NOT_A_LIMIT, _OVERFLOW, "size"),
    Rule(ReplyKind.REJECTED, (413,), cause="size"),
    Rule(ReplyKind.REJECTED, (400, 403, 422, 451), _FILTER),
    Rule(ReplyKind.REJECTED, (400, 422), _THIS_CASE),
    # Limits, the longest window first.
    Rule(ReplyKind.THROTTLED, (402,), r"in[ _-]flight"),
    _DAILY,
    _MONTHLY,
    Rule(ReplyKind.QUOTA, _LIMITED, _CREDIT, period="credit"),
    Rule(ReplyKind.QUOTA, (402,), period="credit"),
    Rule(ReplyKind.THROTTLED, (403, 429), _MINUTE),
    _LONG_WAIT,
    _THROTTLED,
    Rule(ReplyKind.QUOTA, (400, 403), _SOME_QUOTA, period="unstated"),
    Rule(ReplyKind.THROTTLED, (400, 403), _THROTTLE),
    # What is left goes by its status.
    Rule(ReplyKind.SERVER_ERROR, (408, 409, 425, 498, 499)),
    Rule(ReplyKind.MISCONFIGURED, _REFUSED, _MODEL, "model"),
    Rule(ReplyKind.MISCONFIGURED, (404, 405, 501), cause="path"),
    Rule(ReplyKind.MISCONFIGURED, (403,), cause="access"),
    Rule(ReplyKind.MISCONFIGURED, _CLIENT, cause="params"),
    Rule(ReplyKind.SERVER_ERROR, range(1000)),
)

# The status that an error sent under HTTP 200 would have had, when it gives no number.
_IMPLIED = (
    (429, rf"{_THROTTLE}|quota|{_DAY}"),
    (402, _CREDIT),
    (401, r"invalid_api_key|authentication_error|unauthori[sz]ed|(invalid|incorrect) api key"),
    (404, r"not_found|unexpected endpoint|model.{0,80}not found"),
    (400, rf"invalid_request|invalid_argument|badrequest|{_FILTER}"),
)


def implied_status(words: str) -> int:
    return next((status for status, pattern in _IMPLIED if re.search(pattern, words)), 500)


def matching_rule(status: int, words: str, allowances: Iterable[Allowance], wait_s: float | None) -> Rule:
    """The rule for a failure. Numbers that a limit comes with outrank its words."""
    asked = re.search(r"\blimit:? (\d{1,12}),(?: used:? \d+,)? requested:? ~?(\d{1,12})", words)
    if status in (413, 429) and asked and 0 < int(asked[1]) < int(asked[2]):
        return _TOO_BIG
    rule = next(rule for rule in RULES if status in rule.statuses and re.search(rule.pattern, words))
    if rule is _TOO_BIG and status == 429 and asked and "used" in asked[0]:  # It fits once there is room.
        rule = _DAILY if re.search(_DAY, words) else _THROTTLED
    if rule.kind is not ReplyKind.THROTTLED:
        return rule
    for each in allowances:
        if each.limit == 0:
            return _ZERO
        if each.remaining == 0 and (each.window_s or 0) >= DAY_S:
            return _DAILY if each.window_s == DAY_S else _MONTHLY
    return _LONG_WAIT if (wait_s or 0) > LONGEST_THROTTLE_S else rule
