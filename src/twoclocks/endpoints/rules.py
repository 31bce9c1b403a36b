"""What a failure means. The first rule whose status and words both fit decides.

Words are read only under statuses where they can mean what they seem to: a 429 that asks for a shorter
prompt is still a throttle, and a 503 about daily maintenance is no quota.
"""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

from twoclocks.endpoints.allowances import DAY_S
from twoclocks.endpoints.exchange import Allowance, Kind, Period

LONGEST_THROTTLE_S = 900.0


@dataclass(frozen=True, slots=True)
class Rule:
    """`cause` names the remedy that a user is given."""

    kind: Kind
    statuses: Container[int]
    words: str = ""
    cause: str = ""
    period: Period | None = None


_ANY = range(1000)
_CLIENT = range(400, 500)
_REFUSED = frozenset(_CLIENT) - {402, 408, 429}
_NOT_A_LIMIT = _REFUSED | {500, 502}
_LIMITED = (400, 402, 403, 429)

_KEY = r"api[ _-]?key|authenticat|unauthori[sz]ed|invalid[ _]token|credentials"
_MODEL = (
    r"model_not_|unknown[ _]model|invalid[ _]model|decommissioned|deploymentnotfound|no such model|valid model"
    r"|\bmodels?\b.{0,120}(not found|not exist|not supported by any|retired|no longer)|not_found_error.{0,20}model"
)
_CAP_NAME = r"(unsupported|unrecogni[sz]ed|unknown|extra_forbidden).{0,80}max_(completion_)?tokens"
_OVERFLOW = (
    r"context[ _](length|window|size|limit)|maximum (context|prompt|model|sequence) length|input token count"
    r"|(prompt|input|inputs|message|messages|query|document|text|string) (is |are |was )?too (long|large)"
    r"|reduce the length|tokens_limit_reached|string_above_max_length|must have less than \d+ (tokens|char)"
    r"|max_new_tokens` must be <=|exceeded model token limit|too many (input )?tokens(?!.{0,40}(per|wait))"
)
_FILTER = (
    r"content[ _-]?(filter|policy|management|moderation)|moderation|flagged|prohibited_content|invalid_prompt"
    r"|safety (system|filter|reasons|settings)|responsibleaipolicy|data_inspection_failed|inappropriate content"
    r"|error_type: refusal|\b(reasons|patterns): "
)
_THIS_CASE = (
    r"failed_generation|json_validate_failed|tool_use_failed|surrogate|tokeni[sz]ation error|error_type: tokenizer"
    r"|(content|input|inputs|prompt|text|query|documents|texts)\b.{0,30}(non-empty|(not|cannot) be empty)"
)
_CREDIT = (
    r"insufficient[ _](quota|credit|balance|funds)|credit[ _]balance|billing_error|billing_(hard_limit|not_active)"
    r"|blocked_api_access|(out of|no|more|not enough) credits|credits? (are |is )?(depleted|exhausted)"
    r"|payment[ _]required|key limit exceeded"
)
_SPENT = r"(?=.*(limit|quota|allowance|exceed|credits|budget))"
_MONTH = rf"^{_SPENT}.*(monthly|per[ _-]?month|this month|spend[ _]limit|usage_limit_exceeded)"
_DAY = rf"^{_SPENT}.*(daily|(per|by)[ _-]?day|/day|\b[rt]pd\b|per 86400|\btoday\b|per 24 ?h)"
_MINUTE = r"(per|by)[ _-]?(min|sec)|\b[rt]p[ms]\b"
_THROTTLE = r"rate[ _-]?limit|too[ _]many[ _]requests|slow[ _]down|resource_exhausted|queue_exceeded|throttl"

_ZERO = Rule(Kind.MISCONFIGURED, (403, 429), r"\blimit:? 0(?![.,]?\d)|quotavalue: 0\b", "plan")
_TOO_BIG = Rule(Kind.REJECTED, _CLIENT, r"request[ _]too[ _]large|context_length_exceeded", "size")
_DAILY = Rule(Kind.QUOTA, (402, 403, 429), _DAY, period="day")
_MONTHLY = Rule(Kind.QUOTA, _LIMITED, _MONTH, period="month")
_LONG_WAIT = Rule(Kind.QUOTA, (403, 429), r"usage limit|weekly|per week", period="unstated")

RULES = (
    Rule(Kind.MISCONFIGURED, range(300, 400), cause="redirect"),
    Rule(Kind.MISCONFIGURED, (401,), cause="key"),
    Rule(Kind.MISCONFIGURED, (407, 511), cause="proxy"),
    Rule(Kind.MISCONFIGURED, (410,), cause="model"),
    _ZERO,
    _TOO_BIG,
    Rule(Kind.THROTTLED, (402,), r"in[ _-]flight"),
    _DAILY,
    _MONTHLY,
    Rule(Kind.QUOTA, _LIMITED, _CREDIT, period="credit"),
    Rule(Kind.QUOTA, (402,), period="credit"),
    Rule(Kind.THROTTLED, (403, 429), _MINUTE),
    _LONG_WAIT,
    Rule(Kind.THROTTLED, (429,)),
    Rule(
        Kind.QUOTA,
        (400, 403),
        r"usage limit|quota.{0,20}(exceeded|replenished)|out of.{0,20}quota",
        period="unstated",
    ),
    Rule(Kind.REJECTED, _NOT_A_LIMIT, _OVERFLOW, "size"),
    Rule(Kind.REJECTED, (413,), cause="size"),
    Rule(
        Kind.MISCONFIGURED,
        (400, 403),
        rf"^(?=.*({_KEY})).*(invalid|not valid|expired|missing|leaked|revoked)(?!_[ra])",
        "key",
    ),
    Rule(Kind.MISCONFIGURED, (400, 422), _CAP_NAME, "cap"),
    Rule(Kind.MISCONFIGURED, _REFUSED, _MODEL, "model"),
    Rule(Kind.REJECTED, (400, 403, 422, 451), _FILTER),
    Rule(Kind.REJECTED, (400, 422), _THIS_CASE),
    Rule(Kind.THROTTLED, (400, 403), _THROTTLE),
    Rule(Kind.SERVER_ERROR, (408, 409, 425, 498, 499)),
    Rule(Kind.MISCONFIGURED, (404, 405, 501), cause="path"),
    Rule(Kind.MISCONFIGURED, (403,), cause="access"),
    Rule(Kind.MISCONFIGURED, _CLIENT, cause="params"),
    Rule(Kind.SERVER_ERROR, _ANY),
)

# The status that an error sent under HTTP 200 would have had, when it gives no number.
_IMPLIED = (
    (429, rf"{_THROTTLE}|quota"),
    (402, _CREDIT),
    (401, r"invalid_api_key|authentication_error|unauthori[sz]ed|(invalid|incorrect) api key"),
    (404, r"not_found|unexpected endpoint|model.{0,80}not found"),
    (400, rf"invalid_request|invalid_argument|badrequest|{_FILTER}"),
)


def implied_status(said: str) -> int:
    return next((status for status, words in _IMPLIED if re.search(words, said)), 500)


def judge(status: int, said: str, allowances: Iterable[Allowance], wait_s: float | None) -> Rule:
    """The rule for a failure. Numbers that a limit comes with outrank its words."""
    asked = re.search(r"\blimit:? (\d{1,12}),(?: used:? \d+,)? requested:? ~?(\d{1,12})", said)
    if status in (413, 429) and asked and 0 < int(asked[1]) < int(asked[2]):
        return _TOO_BIG
    rule = next(
        (rule for rule in RULES if status in rule.statuses and re.search(rule.words, said)), RULES[-1]
    )
    if rule.kind is not Kind.THROTTLED:
        return rule
    for each in allowances:
        if each.limit == 0:
            return _ZERO
        if each.remaining == 0 and (each.window_s or 0) >= DAY_S:
            return _DAILY if each.window_s == DAY_S else _MONTHLY
    return _LONG_WAIT if (wait_s or 0) > LONGEST_THROTTLE_S else rule
