"""A re-ranker with no model, for the cross-encoder to beat."""

import hashlib
import re
from typing import Any


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def rank(case: dict[str, Any]) -> list[int]:
    """The documents' indices, those that share most words with the query first.

    A hash breaks ties, so that a document gains nothing from its place in the file.
    """
    query = words(case["input"])
    shared = [len(query & words(document)) for document in case["documents"]]
    ties = [
        hashlib.sha256(f"{case['input']}\n{document}".encode()).digest() for document in case["documents"]
    ]
    return sorted(range(len(shared)), key=lambda index: (-shared[index], ties[index]))
