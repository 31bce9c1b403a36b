"""What a reply says of the tokens and time that it took, and of the allowances left."""

from provider_replies import chat, read, sample
from twoclocks.providers.exchange import Allowance, Usage


def test_usage():
    assert sample("gemini_stream_running_usage").usage == Usage(12, 2, 214)
    assert sample("groq_stream_think_tags").usage == Usage(18, 11, 29)
    assert sample("openrouter_reasoning_spent_cap").usage == Usage(30, 64, 94)
    assert sample("llama_cpp_stream_line_separator").usage == Usage(18, 8, 26)
    assert sample("anthropic_midstream_overload").usage is None
    for filler in (0, -1, None, True, float("nan"), 10**30):
        assert read(chat("8") | {"usage": {"prompt_tokens": filler, "total_tokens": filler}}).usage is None


def test_only_a_definite_refusal_releases_its_tokens():
    for name in ("openai_minute_tokens", "openai_bad_key", "vllm_overflow", "gemini_overloaded"):
        assert not sample(name).may_have_run
    for name in (
        "openrouter_midstream_throttle",
        "openrouter_200_whitespace_only",
        "groq_stream_stopped_early",
    ):
        assert sample(name).may_have_run
    assert read("upstream reset", 503).may_have_run


def test_allowances():
    assert sample("groq_stream_think_tags").allowances == (
        Allowance("requests", 1000, 0, 86400, 86400),
        Allowance("tokens", 8000, 7971, 0.217, 60),
    )
    assert sample("groq_minute_tokens").allowances == (
        Allowance("requests", 1000, 900, 8640, 86400),
        Allowance("tokens", 8000, 400, 57, 60),
    )
    assert sample("openai_minute_tokens").allowances[0] == Allowance("requests", 300, 299, 0.2, None)
    assert sample("openrouter_minute_limit").allowances == (Allowance("requests", 20, 0, 41, 60),)
    assert sample("gemini_minute_limit").allowances == (Allowance("requests", 5, None, None, 60),)
    assert sample("openai_daily_requests").allowances == (Allowance("requests", 50, 0, None, 86400),)
    assert sample("anthropic_throttle").allowances == (Allowance("tokens", 40000, 0, None, 60),)
    assert sample("azure_throttle").allowances == ()


def test_provider_timings():
    assert sample("openai_stream_with_usage").provider_timings_s == {"processing": 0.214}
    assert sample("llama_cpp_stream_line_separator").provider_timings_s == {
        "prompt": 0.0415,
        "completion": 0.16,
    }
    assert sample("groq_stream_think_tags").provider_timings_s["queue"] == 0.02
    assert read(chat("8") | {"time_info": {"total_time": 0.5}}).provider_timings_s == {"total": 0.5}
