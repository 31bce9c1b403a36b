"""Serve a cross-encoder at http://127.0.0.1:PORT/v1/rerank (and /rerank).

A request with `documents` gets Cohere's reply shape. One with `texts` gets Text Embeddings Inference's.
Needs torch, transformers, pydantic, starlette and uvicorn; see README.md.
"""

import argparse

import torch
import uvicorn
from pydantic import AliasChoices, BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
MAX_DOCUMENTS = 256


class Question(BaseModel):
    model: str = MODEL
    query: str
    documents: list[str] = Field(
        validation_alias=AliasChoices("documents", "texts"), min_length=1, max_length=MAX_DOCUMENTS
    )
    top_n: int | None = Field(default=None, ge=1)


def refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status)


def create_app() -> Starlette:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()

    # Scoring blocks the event loop on purpose: one request at a time already fills the CPU.
    async def rerank(request: Request) -> JSONResponse:
        try:
            asked = Question.model_validate_json(await request.body())
        except ValidationError as error:
            first = error.errors()[0]
            return refusal(400, f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}")
        if asked.model != MODEL:
            return refusal(404, f"model not found: this server has only {MODEL}")

        queries = [asked.query] * len(asked.documents)
        pairs = tokenizer(queries, asked.documents, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            scores = model(**pairs).logits[:, 0].tolist()
        best = sorted(range(len(scores)), key=lambda index: -scores[index])[: asked.top_n]

        if "documents" not in await request.json():
            return JSONResponse([{"index": index, "score": scores[index]} for index in best])
        results = [{"index": index, "relevance_score": scores[index]} for index in best]
        usage = {"total_tokens": int(pairs["attention_mask"].sum())}
        return JSONResponse({"model": MODEL, "results": results, "usage": usage})

    return Starlette(routes=[Route(path, rerank, methods=["POST"]) for path in ("/v1/rerank", "/rerank")])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8902)
    port = parser.parse_args().port
    uvicorn.run(create_app(), host="127.0.0.1", port=port, log_level="warning")
