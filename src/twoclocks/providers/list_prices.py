"""Providers' list prices, from the table that is installed with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

from twoclocks.providers.exchange import Request, Usage

_PROVIDERS = {
    "api.anthropic.com": "anthropic",
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.openai.com": "openai",
    "api.together.xyz": "together",
    "api-inference.together.ai": "together",
    "api.x.ai": "x-ai",
    "generativelanguage.googleapis.com": "google",
    "openrouter.ai": "openrouter",
}
"""The hosts at which a model's name decides its price, and the table's name for each. At Azure it does not."""


def listed_dollars(url: str, request: Request, usage: Usage, at: float) -> float | None:
    """What this usage costs at that host and time, or None if the table does not say."""
    if (provider := _PROVIDERS.get(urlsplit(url).hostname or "")) is None:
        return None
    if provider == "openrouter" and request.model.endswith(":free"):
        return 0.0
    import genai_prices  # It takes a while to load, and only these hosts need it.

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        output_tokens=usage.total - usage.prompt,
    )
    try:
        priced = genai_prices.calc_price(
            tokens,
            request.model.removeprefix("models/"),
            provider_id=provider,
            genai_request_timestamp=datetime.fromtimestamp(at, UTC),
            price_context={n: str(request.body[n]) for n in ("service_tier", "speed") if n in request.body},
        )
    except LookupError:
        return None
    # The table also has models with no price, and some that are not paid for by the token.
    return None if priced.model_price.input_mtok is None else float(priced.total_price)
