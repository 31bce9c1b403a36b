"""The rerank dialect: a query and documents go out, and a score for each document comes back."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

from twoclocks.providers.contents import Contents, index_of
from twoclocks.providers.envelope import mapping
from twoclocks.providers.exchange import Request
from twoclocks.providers.params import checked

_NOT_FOR_RERANK = dict.fromkeys(("model", "query", "documents", "texts"), "the variant and the case give it")


def rerank_request(
    model: str,
    query: str,
    documents: list[str],
    field: Literal["documents", "texts"],
    params: Mapping[str, Any],
) -> Request:
    """A rerank call. `field` is `texts` for Text Embeddings Inference, and `documents` for the rest."""
    body = {"model": model, "query": query, field: documents, **checked(params, _NOT_FOR_RERANK)}
    return Request(model, "/rerank", body, 0)


def documents(request: Request) -> list[str]:
    return list(request.body.get("documents") or request.body.get("texts") or ())


def read(found: Contents, body: Any, request: Request) -> None:
    """Add a reply to `found`. Its text is the documents' indices as a JSON list, best first."""
    scores = _scores(body.get("results", body.get("data")) if isinstance(body, dict) else body)
    ties = _tie_breakers(request)
    if scores and max(scores) < len(ties):
        found.text = [json.dumps(sorted(scores, key=lambda at: (-scores[at], ties[at])))]
    elif scores:
        found.error = "The reply does not rank the documents that were sent."


def _scores(results: Any) -> dict[int, float] | None:
    if not isinstance(results, list):
        return None
    scores: dict[int, float] = {}
    for result in map(mapping, results):
        index, score = index_of(result), result.get("relevance_score", result.get("score"))
        if index is None or index < 0 or index in scores:
            return None
        if isinstance(score, bool) or not isinstance(score, int | float) or score != score:
            return None
        scores[index] = score
    return scores


def _tie_breakers(request: Request) -> list[bytes]:
    """A sort key for each document, so that its place in the case file gives it no advantage."""
    copies = Counter[str]()
    keys = []
    for text in documents(request):
        copies[text] += 1
        keys.append(hashlib.sha256(json.dumps([request.body["query"], text, copies[text]]).encode()).digest())
    return keys
