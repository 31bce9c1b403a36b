"""A re-ranker with no model, for the cross-encoder to beat."""

import re
from typing import Any


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def rank(case: dict[str, Any]) -> list[int]:
    """The documents' indices, those that share most words with the query first. Ties keep their order."""
    query = words(case["input"])
    shared = [len(query & words(document)) for document in case["documents"]]
    return sorted(range(len(shared)), key=lambda index: -shared[index])
