"""The variant that is a chat model or a rerank model."""

from dataclasses import dataclass
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.conversation import chat_messages
from twoclocks.cases.literals import structure
from twoclocks.cases.template import Template
from twoclocks.errors import BadInput
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.config import Endpoint
from twoclocks.providers.dialects import chat_request, rerank_request
from twoclocks.providers.exchange import PREFLIGHT_PROMPT, Ask, ReplyKind, Request
from twoclocks.transcript import Transcript
from twoclocks.variants.base import NoAnswer
from twoclocks.variants.prompting import Rerank


@dataclass(frozen=True)
class ModelVariant:
    """A model with its prompt and parameters: the program of one call."""

    endpoint: Endpoint
    model: str
    params: dict[str, Any]
    messages: tuple[tuple[str, Template], ...] = ()
    rerank: Rerank | None = None

    @property
    def default_cap(self) -> bool:
        return not self.rerank and not {"max_tokens", "max_completion_tokens"} & self.params.keys()

    def request(self, case: Case) -> Request:
        if not self.rerank:
            return chat_request(self.endpoint, self.model, chat_messages(self.messages, case), self.params)
        query = self.messages[-1][1].render(case)
        documents = structure(case.cell(self.rerank.documents))
        if not (documents and isinstance(documents, list) and all(isinstance(d, str) for d in documents)):
            raise BadInput(
                f"{case.where}: a rerank needs a list of texts in the column {self.rerank.documents!r}. "
                "Add it, or name another under `rerank: {documents: COLUMN}`."
            )
        return rerank_request(self.model, query, documents, self.rerank.field, self.params)

    def preflight(self, run: str) -> Request:
        """A throwaway request with the settings of a case's, so that whatever would refuse every case refuses this.

        The prompt names its run, so that no gateway answers it from a cache.
        """
        prompt = f"{PREFLIGHT_PROMPT} ({run})"
        if self.rerank:
            return rerank_request(self.model, prompt, ["ready", "no"], self.rerank.field, self.params)
        return chat_request(self.endpoint, self.model, [{"role": "user", "content": prompt}], self.params)

    def asked(self, case: Case) -> Any:
        """All that decides the answer to this case, as JSON. The answer is stored under its hash."""
        request = self.request(case)
        return [self.endpoint.identity, request.path, request.body]

    async def answer(self, case: Case, ask: Ask) -> Transcript:
        reply = await ask(self.endpoint, self.request(case))
        if reply.kind is ReplyKind.REJECTED:
            raise NoAnswer(Error.CASE_REJECTED, reply.message)
        return Transcript(reply.text, reply.thinking, reply.kind is ReplyKind.TRUNCATED, reply.served_model)
