"""A config's providers as endpoints, models and parameters. No key is ever copied."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twoclocks.errors import BadInput
from twoclocks.promptfoo import files
from twoclocks.promptfoo.findings import Findings, NotConvertible
from twoclocks.providers.config import Endpoint
from twoclocks.settings.validation import validated

_SAME_NAME = (
    "openai",
    "anthropic",
    "groq",
    "openrouter",
    "mistral",
    "deepseek",
    "cerebras",
    "ollama",
    "azure",
)
_NAMES = {name: name for name in _SAME_NAME} | {
    "huggingface": "huggingface",
    "google": "gemini",
    "togetherai": "together",
    "azureopenai": "azure",
}
_NOT_CHAT = re.compile(
    r"(embeddings?|image|video|audio|realtime|assistant|moderation|agents?|codex|live)\b.*:"
)
_ENDPOINT_KEYS = ("apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "headers")
_PARAMS = (
    *(
        "temperature",
        "top_p",
        "top_k",
        "seed",
        "stop",
        "stop_sequences",
        "frequency_penalty",
        "presence_penalty",
    ),
    *("max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "thinking"),
)
_RENAMED = dict.fromkeys(("maxOutputTokens", "max_output_tokens", "num_predict"), "max_tokens") | {
    "topP": "top_p"
}
_CHANGE_NO_REPLY = ("maxRetries", "apiKeyRequired", "showThinking", "cost", "inputCost", "outputCost")
_REASONS = re.compile(r"(^|/)(o\d|gpt-[5-9])")
_FROM_ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
URL_VARIABLES = {"openai": ("OPENAI_API_BASE_URL", "OPENAI_BASE_URL"), "anthropic": ("ANTHROPIC_BASE_URL",)}


@dataclass
class Provider:
    """`prompts` names the prompts that it is limited to, if any."""

    name: str
    model: str
    endpoint: dict[str, Any] | None = None
    params: dict[str, Any] = field(default_factory=dict)
    prompts: list[Any] = field(default_factory=list)


@dataclass
class Providers:
    """Reads the providers of a config. `env` is the config's own."""

    env: dict[str, Any]
    folder: Path
    findings: Findings

    def read(self, given: Any, role: str = "provider") -> list[Provider]:
        found = []
        for number, entry in enumerate(files.as_list(given), 1):
            try:
                entries = files.as_list(files.loaded(entry, self.folder) if isinstance(entry, str) else entry)
                found += [self._provider(one, f"{role} {number}") for one in entries]
            except NotConvertible as why:
                self.findings.left_out(f"{role} {number}", f"a {role} is left out: {why}")
        return found

    def _provider(self, given: Any, where: str) -> Provider:
        entry = {"id": given} if isinstance(given, str) else files.as_mapping(given, "it")
        if "id" not in entry and len(entry) == 1:
            [(name, settings)] = entry.items()
            entry = files.as_mapping(settings, "it") | {"id": name}
        family, _, rest = str(entry.get("id")).partition(":")
        model = re.sub(r"^(chat|messages|responses|completion):", "", rest)
        if family not in _NAMES or not model or _NOT_CHAT.match(rest):
            raise NotConvertible(
                f"`{family}` names no chat model that is known here; write its variant by hand"
            )
        if "{{" in model:
            raise NotConvertible("its model is named by a variable; write the name itself")
        if family == "huggingface" and not rest.startswith("chat:"):
            raise NotConvertible("only `huggingface:chat` models are called as chat models")
        if entry.get("transform"):
            raise NotConvertible("its `transform` is code, which is not run")
        if rest.startswith(("responses:", "completion:")) or family == "google":
            self.findings.note(where, "this model is called through the chat API, unlike in promptfoo")
        self.findings.unused(where, entry, ("id", "label", "config", "prompts"))
        config = files.as_mapping(entry.get("config"), "its `config`")
        endpoint = self._endpoint(_NAMES[family], config, where)
        params = self.params(
            {key: value for key, value in config.items() if key not in _ENDPOINT_KEYS}, where
        )
        if _REASONS.search(model):
            if not params.keys() & {"max_tokens", "max_completion_tokens"}:
                self.findings.note(
                    where, "replies are capped at 1,024 tokens; raise max_tokens for a model that thinks"
                )
            params.pop("temperature", None)  # promptfoo sends none to these models.
        elif family not in ("google", "ollama") and "thinking" not in params:
            params = {"temperature": 0} | params
        return Provider(
            str(entry.get("label") or model), model, endpoint, params, files.as_list(entry.get("prompts"))
        )

    def params(self, config: dict[str, Any], where: str) -> dict[str, Any]:
        params: dict[str, Any] = {}
        for key, value in (
            config | files.as_mapping(config.get("generationConfig"), "generationConfig")
        ).items():
            if key == "passthrough":
                params |= files.as_mapping(value, "`passthrough`")
            elif (name := _RENAMED.get(key, key)) in _PARAMS:
                params[name] = files.loaded(value, self.folder)
            elif key in _CHANGE_NO_REPLY:
                self.findings.note(where, f"`{key}` is not used")
            elif key != "generationConfig":
                self.findings.left_out(where, f"`config.{key}` is not sent")
        return params

    def _endpoint(self, provider: str, config: dict[str, Any], where: str) -> dict[str, Any]:
        endpoint: dict[str, Any] = {"provider": provider}
        if url := self._url(provider, config, where):
            endpoint = {"url": url} | (endpoint if provider not in ("openai", "ollama") else {})
        key = str(config.get("apiKey") or "")
        if variable := config.get("apiKeyEnvar") or ((named := _FROM_ENV.fullmatch(key)) and named[1]):
            endpoint["api_key_env"] = variable
        elif key:
            self.findings.note(
                where, "`apiKey` is not copied; name a variable that holds it with `api_key_env`"
            )
            if url:  # The provider's own key is not meant for this address.
                endpoint["api_key_env"] = None
        elif url and provider == "openai" and config.get("apiKeyRequired") is not False:
            endpoint["api_key_env"] = "OPENAI_API_KEY"
        if config.get("headers"):
            self.findings.left_out(
                where, "`headers` may hold a key; write them under `endpoint`, with ${VAR}"
            )
        try:
            validated(Endpoint, endpoint, "its address")
        except BadInput as why:
            raise NotConvertible(why) from None
        return endpoint

    def _url(self, provider: str, config: dict[str, Any], where: str) -> str | None:
        url = config.get("apiBaseUrl")
        if host := config.get("apiHost"):
            url = f"https://{host}" + ("" if provider == "azure" else "/v1")
        names = URL_VARIABLES.get(provider, ())
        if named := _FROM_ENV.fullmatch(str(url)):
            url, names = None, (named[1],)
        for name in () if url else names:
            if url := self.env.get(name) or os.environ.get(name):
                self.findings.note(where, f"the address is taken from {name}")
                break
        if "{{" in str(url) or (named and not url):
            raise NotConvertible("its address is in a variable that is not set")
        if url and provider in ("anthropic", "ollama"):
            return str(url).rstrip("/").removesuffix("/v1") + "/v1"
        return str(url) if url else None
