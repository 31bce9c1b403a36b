"""Remedies for failed calls, and the faults that show only when a reply is read beside its request."""

import re
from urllib.parse import urlsplit

from twoclocks.providers.config import Endpoint
from twoclocks.providers.envelope import mapping
from twoclocks.providers.exchange import Reply, ReplyKind, Request
from twoclocks.providers.params import CAP_FIELDS
from twoclocks.providers.rerank import documents

_OLLAMA_PORT = 11434
_SMALLEST_CONTEXT = 1000
_OLLAMAS_LEAST_CONTEXT = 2048
_LIMIT_WITH_OUTPUT = re.compile(
    r"(?:\(OTPM\): (?=Limit)|(?=Limit \d+, Requested))Limit (\d{1,12})"
    r"|^(?=.*(?:completion|output|max_tokens)).*?maximum context length is (\d{1,12}) "
)


def texts_sent(request: Request) -> list[str]:
    body = request.body
    turns = body.get("messages") or body.get("input")
    texts = [mapping(turn).get("content") for turn in turns] if isinstance(turns, list) else [turns]
    texts += [body.get("system"), body.get("query"), *documents(request)]
    return [text for text in texts if isinstance(text, str)]


def check_against_request(reply: Reply, endpoint: Endpoint, request: Request) -> None:
    """Correct the reply's kind where the request shows it wrong."""
    if reply.kind not in (ReplyKind.ANSWER, ReplyKind.TRUNCATED):
        if reply.cause == "size" and _cap_alone_is_too_big(reply, request):
            reply.kind, reply.cause = ReplyKind.MISCONFIGURED, "cap_size"
    elif request.path != "/rerank" and not request.verbatim and _cut_by_ollama(reply, endpoint, request):
        reply.kind, reply.text = ReplyKind.REJECTED, ""
        reply.message = "Ollama cut the prompt to fit its context. Raise OLLAMA_CONTEXT_LENGTH on the server."


def add_remedy(reply: Reply, endpoint: Endpoint, request: Request) -> None:
    """End a failure's message with what to do about it."""
    if reply.cause and (remedy := _remedy(reply, endpoint, request)):
        reply.message = f"{reply.message.rstrip('. ')}. {remedy}"


def _cap_alone_is_too_big(reply: Reply, request: Request) -> bool:
    """Whether the output cap leaves no room for any prompt. Then no case should be written off."""
    limit = _LIMIT_WITH_OUTPUT.search(reply.message)
    return limit is not None and int(limit[1] or limit[2]) <= request.max_tokens


def _cut_by_ollama(reply: Reply, endpoint: Endpoint, request: Request) -> bool:
    """Whether Ollama cut the prompt, which it does not report.

    A word is a token at least, so fewer tokens than words means a cut.
    So does a count that is a power of two, or just over: a cut prompt fills the context, or half of it.
    """
    if reply.usage is None or reply.usage.prompt < _SMALLEST_CONTEXT:
        return False
    ollama = endpoint.provider == "ollama" or urlsplit(endpoint.url).port == _OLLAMA_PORT
    tokens = reply.usage.prompt
    fills_context = tokens >= _OLLAMAS_LEAST_CONTEXT and tokens - 2 ** (tokens.bit_length() - 1) <= 3
    return ollama and (fills_context or tokens < sum(len(text.split()) for text in texts_sent(request)))


def _remedy(reply: Reply, endpoint: Endpoint, request: Request) -> str:
    if reply.adapted:
        return "The call is made again, in the form that the endpoint asks for."
    if endpoint.api_key is not None:
        key = "Check the key in the endpoint's block."
    elif endpoint.api_key_env:
        key = f"Check the key in the environment variable {endpoint.api_key_env}."
    elif endpoint.variables:
        key = f"Check the endpoint's headers and URL, and the value of {', '.join(endpoint.variables)}."
    else:
        key = "No key was sent. Name its environment variable in api_key_env, or with --api-key-env."
    model = f"Check the model name {request.model!r} against those that {endpoint.url} serves."
    path = f"Check that {endpoint.url}{request.path} is the right address."
    if "/v1" not in urlsplit(endpoint.url).path and not endpoint.query:
        path = f"The URL may lack /v1: try {endpoint.url}/v1."
    other_cap = next((name for name in CAP_FIELDS if name not in request.body), CAP_FIELDS[0])
    return {
        "key": key,
        "access": f"{key} It must be allowed to use {request.model!r} from this network.",
        "model": model,
        "path": f"{path} {model}",
        "plan": f"This key's plan allows no calls to {request.model!r}. Choose another model or plan.",
        "cap": f"Set `cap_field: {other_cap}` on the endpoint (--cap-field).",
        "timeout": "If the model needs longer, raise --timeout, or the endpoint's `timeout`.",
        "crowded": "Its calls in flight share one context: lower --concurrency, or give the server a larger one.",
        "params": "Check the model name and `params` against what this endpoint accepts.",
        "redirect": "Redirects are never followed, to protect the key. Use the final address as the URL.",
        "cap_size": f"Lower max_tokens (--max-tokens): at {request.max_tokens}, no prompt fits this limit.",
        "proxy": "Check the login in HTTPS_PROXY or HTTP_PROXY, or list the host in NO_PROXY.",
        "size": f"Shorten the case, or lower max_tokens (now {request.max_tokens})."
        if request.max_tokens
        else "",
    }.get(reply.cause, "")
