"""An image is reserved at what providers charge for its pixels, not at its bytes."""

import base64
import io
import random

import pytest
from PIL import Image

from twoclocks.providers.exchange import Request


def encoded(width, height):
    file = io.BytesIO()
    Image.frombytes("L", (width, height), random.Random(0).randbytes(width * height)).save(file, "JPEG")
    return base64.b64encode(file.getvalue()).decode()


def bodies(data, detail="auto"):
    url = f"data:image/jpeg;base64,{data}"
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": data}}
    return [
        {"messages": [{"content": [{"type": "image_url", "image_url": {"url": url, "detail": detail}}]}]},
        {"input": [{"content": [{"type": "input_image", "image_url": url, "detail": detail}]}]},
        {"messages": [{"content": [block]}]},
        {"messages": [{"content": [{"type": "tool_result", "content": [block]}]}]},
    ]


@pytest.mark.parametrize(
    ("model", "size", "charged", "slack"),
    [
        ("gpt-4o", (1024, 1024), 765, 1.2),
        ("openai/gpt-4o-mini", (1024, 1024), 25501, 1.01),
        ("gpt-4.1-mini", (1800, 2400), 2353, 3),
        ("claude-sonnet-4-5", (1000, 1000), 1334, 1.1),
        ("Qwen2.5-VL", (1024, 1024), 1369, 5),
        ("gemini-3-pro", (64, 64), 1120, 2.2),
    ],
)
def test_the_bound_covers_the_published_charge_in_every_dialect(model, size, charged, slack):
    for body in bodies(encoded(*size)):
        request = Request(model, "/chat/completions", body, 1)
        assert charged <= request.most_prompt_tokens <= charged * slack
        assert charged / 5 <= request.likely_prompt_tokens <= charged * 1.2


def test_low_detail_costs_the_base_and_an_unseen_image_the_most():
    def most(body):
        return Request("gpt-4o-mini", "/chat/completions", body, 1).most_prompt_tokens

    assert all(2833 < most(body) < 2900 for body in bodies(encoded(600, 600), "low")[:2])
    link = {
        "messages": [{"content": [{"type": "image_url", "image_url": {"url": "https://a.example/b.png"}}]}]
    }
    assert all(48169 < most(body) < 48300 for body in [link, *bodies("bm90IGFuIGltYWdl"), *bodies("é")])


def test_a_data_url_in_text_is_still_text():
    body = {"messages": [{"role": "user", "content": f"data:image/png;base64,{'A' * 50_000}"}]}
    assert Request("gpt-4o", "/chat/completions", body, 1).most_prompt_tokens > 50_000
