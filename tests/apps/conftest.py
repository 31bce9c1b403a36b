"""The endpoint behind the gateway."""

import pytest

from dialects import AgentWitness


@pytest.fixture
def model(start_witness, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"):
        monkeypatch.delenv(name, raising=False)
    return start_witness(AgentWitness())
