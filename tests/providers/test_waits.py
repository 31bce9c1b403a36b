from datetime import datetime

import pytest

from twoclocks.providers.classify import classify
from twoclocks.providers.config import Endpoint
from twoclocks.providers.exchange import Reply, ReplyKind
from twoclocks.providers.waits import MAX_WAIT_S, quota_returns


def at(instant):
    return datetime.fromisoformat(instant).timestamp()


NOW = at("2027-01-15T08:00Z")


@pytest.mark.parametrize(
    ("headers", "message", "wait_s"),
    [
        ({"retry-after": "1.5"}, "", 1.5),
        ({"retry-after": "0"}, "", 0),
        ({"retry-after": "Fri, 15 Jan 2027 08:00:30 GMT"}, "", 30),
        ({"retry-after": "Fri, 15 Jan 2027 07:00:00 GMT"}, "", 0),
        ({"retry-after": "Fri, 15 Jan 2027 11:00:30 GMT", "date": "Fri, 15 Jan 2027 11:00:00 GMT"}, "", 30),
        ({"retry-after": str(int(NOW) + 9)}, "", 9),
        ({"retry-after": "999999999"}, "", MAX_WAIT_S),
        ({"retry-after": "inf"}, "", None),
        ({"retry-after": "nan"}, "", None),
        ({"retry-after": "-5"}, "Try again in 2s.", 2),
        ({}, "Please try again in 7m12s.", 432),
        ({}, "Please try again in 9m38.016s. Need more?", 578.016),
        ({}, "Please retry in 36.123456789s.", 36.123457),
        ({}, "Retry after 500 milliseconds", 0.5),
        ({}, "Please wait 3 seconds before retrying.", 3),
        ({}, "Try again in 1 hour, 2 minutes and 5 seconds.", 3725),
        ({}, "Quota will be replenished in 06:00:10.", 21610),
        ({}, "You will regain access on 2027-01-16 at 00:00 UTC.", 57600),
        ({}, "Try again in 3 steps.", None),
        (
            {
                "anthropic-ratelimit-requests-remaining": "0",
                "anthropic-ratelimit-requests-reset": "2027-01-15T08:00:12Z",
            },
            "",
            12,
        ),
        ({"x-ratelimit-remaining-requests": "4", "x-ratelimit-reset-requests": "6m0s"}, "", None),
    ],
)
def test_every_spelling_of_a_wait(headers, message, wait_s):
    assert classify(429, headers, message.encode(), NOW).wait_s == wait_s


@pytest.mark.parametrize(
    ("period", "provider", "now", "back"),
    [
        ("day", "openrouter", "2027-01-15T08:00Z", "2027-01-16T00:00Z"),
        ("day", "gemini", "2027-01-15T07:59Z", "2027-01-15T08:00Z"),
        ("day", "gemini", "2027-03-14T09:00Z", "2027-03-15T07:00Z"),
        ("month", "anthropic", "2027-01-31T23:00Z", "2027-02-01T00:00Z"),
        ("month", "anthropic", "2027-12-01T00:00Z", "2028-01-01T00:00Z"),
        ("unstated", "ollama", "2027-01-15T08:00Z", "2027-01-15T09:00Z"),
    ],
)
def test_a_quota_returns_by_the_providers_calendar(period, provider, now, back):
    reply = Reply(ReplyKind.QUOTA, quota_period=period)
    assert quota_returns(reply, Endpoint(provider=provider), at(now)) == at(back)


def test_a_stated_wait_wins_and_credit_never_returns_by_itself():
    endpoint = Endpoint(provider="openai")
    assert quota_returns(classify(429, {}, b"Daily limit. Try again in 60s", NOW), endpoint, NOW) == NOW + 60
    assert quota_returns(classify(429, {}, b"insufficient_quota", NOW), endpoint, NOW) is None
