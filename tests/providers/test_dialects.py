import datetime

import pytest

from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.providers.dialects import chat_request, rerank_request
from twoclocks.providers.exchange import Request

TURN = [{"role": "user", "content": "Hi"}]


def body(endpoint, messages=TURN, **params):
    return chat_request(Endpoint.model_validate(endpoint), "m", messages, params).body


def test_only_the_cap_is_sent_by_default():
    assert body("groq") == {"model": "m", "messages": TURN, "max_tokens": 1024}


def test_either_cap_name_goes_out_under_the_endpoints_own():
    assert body("openai", max_tokens=9) == {"model": "m", "messages": TURN, "max_completion_tokens": 9}
    assert body("mistral", max_completion_tokens=9.0) == {"model": "m", "messages": TURN, "max_tokens": 9}


def test_openrouter_is_told_not_to_shorten_prompts():
    off = {"id": "context-compression", "enabled": False}
    assert body("openrouter")["plugins"] == body("https://openrouter.ai/api/v1")["plugins"] == [off]
    assert body("openrouter", plugins=[{"id": "web"}])["plugins"] == [{"id": "web"}, off]
    assert body("openrouter", plugins=[off | {"enabled": True}])["plugins"] == [off | {"enabled": True}]


def test_anthropic_takes_the_system_prompt_apart():
    messages = [{"role": "system", "content": "Be brief."}, *TURN]
    request = chat_request(Endpoint(provider="anthropic"), "m", messages, {"max_completion_tokens": 9})
    expected = {"model": "m", "messages": TURN, "max_tokens": 9, "system": "Be brief."}
    assert request == Request("m", "/messages", expected, 9)


@pytest.mark.parametrize(
    "params",
    [
        {"n": 2},
        {"best_of": 3},
        {"model": "other"},
        {"messages": []},
        {"n_predict": -1},
        *({name: "1"} for name in ("temperature", "top_p", "seed", "max_tokens", "n")),
        {"max_tokens": 5, "max_completion_tokens": 6},
        {"user": datetime.date(2027, 1, 1)},
        *({"max_tokens": cap} for cap in (0, -1, 1.5, True, "many", float("inf"))),
    ],
    ids=str,
)
def test_params_that_break_the_accounting_or_quote_a_number_are_refused(params):
    with pytest.raises(BadInput, match=next(iter(params))):
        chat_request(Endpoint(provider="groq"), "m", TURN, params)


def test_rerank():
    request = rerank_request("m", "q", ["a"], "texts", {"raw_scores": True})
    assert request == Request(
        "m", "/rerank", {"model": "m", "query": "q", "texts": ["a"], "raw_scores": True}, 0
    )
    with pytest.raises(BadInput, match="query"):
        rerank_request("m", "q", ["a"], "documents", {"query": "other"})
