"""An endpoint's headers, query and names."""

import pytest

from engine import plan_of
from twoclocks.errors import BadInput
from twoclocks.providers.config import Endpoint
from twoclocks.settings.validation import validated

URL = "http://127.0.0.1:1/v1"


@pytest.mark.parametrize(
    "settings",
    [
        {"headers": {"Authorization": "Bearer hunter2"}},
        {"headers": {"X-Api-Key": "hunter2"}},
        {"headers": {"Cookie": "session=hunter2"}},
        {"headers": {"X-Gateway": "sk-hunter2hunter2"}},
        {"headers": {"X-Gateway": "hunter2hunter2hunter2hunter2"}},
        {"headers": {"X-Gateway": "$hunter2"}},
        {"headers": {"X-Gateway": "a\r\nhunter2: b"}},
        {"headers": {"Content-Length": "5"}},
        {"url": f"{URL}?key=hunter2"},
        {"url": f"{URL}?api-version=1&api%5Fkey=hunter2"},
        {"url": f"{URL}?code=hunter2"},
    ],
)
def test_what_cannot_be_stored_or_sent_is_refused_and_not_repeated(settings):
    with pytest.raises(BadInput) as refusal:
        validated(Endpoint, {"url": URL} | settings, "It")
    assert "hunter2" not in str(refusal.value)


def test_headers_secrets_and_the_api_version_are_in_no_key():
    headers = {
        "Authorization": "Bearer ${A}",
        "Cookie": "session=${B}",
        "OpenAI-Organization": "org-a1B2c3D4e5F6g7H8i9J0k1L2",
        "HTTP-Referer": "https://example.com/app",
    }
    endpoint = Endpoint(url=f"{URL}/chat/completions?api-version=2024-10-21&key=${{C}}", headers=headers)
    assert (endpoint.identity, endpoint.variables) == (URL, ["A", "B", "C"])
    assert Endpoint.model_validate(endpoint.model_dump(exclude_unset=True)) == endpoint
    assert Endpoint(url=f"{URL}?deployment=x").identity != Endpoint(url=f"{URL}?deployment=y").identity


def test_variants_that_only_headers_tell_apart_need_ids():
    variants = {name: {"model": "m", "endpoint": {"url": URL, "headers": {"X-Route": name}}} for name in "ab"}
    with pytest.raises(BadInput, match="`id`"):
        plan_of(URL, variants=variants)


def test_azure_takes_its_address_from_the_user(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(BadInput, match="AZURE_OPENAI_ENDPOINT"):
        validated(Endpoint, "azure", "It")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.example/")
    assert Endpoint.model_validate("azure").url == "https://mine.example/openai/v1"
