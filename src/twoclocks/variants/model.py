"""The variant that is a chat model or a rerank model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from twoclocks.cases.case import Case
from twoclocks.cases.conversation import Templates, conversation, with_images
from twoclocks.cases.history import Message
from twoclocks.cases.images import stand_ins, urls_to_send
from twoclocks.cases.literals import structure
from twoclocks.cases.shots import after_examples
from twoclocks.cases.template import Template
from twoclocks.cases.tools import Tool, tool_name
from twoclocks.errors import BadInput
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.config import Endpoint
from twoclocks.providers.dialects import chat_request, rerank_request
from twoclocks.providers.exchange import PREFLIGHT_PROMPT, Ask, ReplyKind, Request
from twoclocks.transcript import Transcript
from twoclocks.variants.base import NoAnswer
from twoclocks.variants.prompting import Rerank

_GUESSED_REPLY = "x" * 600


@dataclass(frozen=True)
class ModelVariant:
    """A model with its prompt and parameters: the program of one call, or of one for each scripted turn.

    It is `scripted` if a case may have several turns. `tools` is None if the sweep does not use that setting.
    It `sends_shots` if the case's examples go before it as messages.
    """

    endpoint: Endpoint
    model: str
    params: dict[str, Any]
    messages: Templates = ()
    rerank: Rerank | None = None
    later_turns: tuple[Template, ...] = ()
    scripted: bool = False
    tools: tuple[Tool, ...] | None = None
    sends_shots: bool = False

    @property
    def default_cap(self) -> bool:
        return not self.rerank and not {"max_tokens", "max_completion_tokens"} & self.params.keys()

    def request(self, case: Case) -> Request:
        """The case's first request, with a stand-in for each image."""
        if not self.rerank:
            return self._chat(with_images(self._script(case)[0], stand_ins(case.images)), case.tools)
        query = self.messages[-1][1].render(case)
        documents = structure(case.cell(self.rerank.documents))
        if not (documents and isinstance(documents, list) and all(isinstance(d, str) for d in documents)):
            raise BadInput(
                f"{case.where}: a rerank needs a list of texts in the column {self.rerank.documents!r}. "
                "Add it, or name another under `rerank: {documents: COLUMN}`."
            )
        return rerank_request(self.model, query, documents, self.rerank.field, self.params)

    def likely_requests(self, case: Case) -> list[Request]:
        """All the case's requests, for an estimate: the replies in the later ones are a guess."""
        if not self.scripted:
            return [self.request(case)]
        messages, turns = self._script(case)
        sent = [with_images(messages, stand_ins(case.images))]
        for turn in turns:
            sent.append(_continued(sent[-1], _GUESSED_REPLY, turn))
        return [self._chat(messages, case.tools) for messages in sent]

    def calls_for(self, case: Case) -> int:
        return 1 + len(self._script(case)[1]) if self.scripted else 1

    def _script(self, case: Case) -> tuple[list[Message], list[str]]:
        """The first call's messages, and what the user says after each reply but the last."""
        if self.sends_shots:
            return after_examples(self.messages, case), []
        messages, turns = conversation(self.messages, case)
        return messages, [*(template.render(case) for template in self.later_turns), *turns]

    def _chat(self, messages: list[Message], case_tools: Sequence[Tool] = ()) -> Request:
        if self.tools is None:
            return chat_request(self.endpoint, self.model, messages, self.params)
        replaced = set(filter(None, map(tool_name, case_tools)))
        tools = [*(tool for tool in self.tools if tool_name(tool) not in replaced), *case_tools]
        return chat_request(self.endpoint, self.model, messages, self.params, tools=tools)

    def preflight(self, run: str) -> Request:
        """A throwaway request with the settings of a case's, so that whatever would refuse every case refuses this.

        The prompt names its run, so that no gateway answers it from a cache.
        """
        prompt = f"{PREFLIGHT_PROMPT} ({run})"
        if self.rerank:
            return rerank_request(self.model, prompt, ["ready", "no"], self.rerank.field, self.params)
        return self._chat([{"role": "user", "content": prompt}])

    def asked(self, case: Case) -> Any:
        """All that decides the answer to this case, as JSON. The answer is stored under its hash."""
        request = self.request(case)
        turns = self._script(case)[1] if self.scripted else []
        return [self.endpoint.identity, request.path, request.body, *turns]

    async def answer(self, case: Case, ask: Ask) -> Transcript:
        """The reply to the last turn."""
        if self.rerank:
            return await self._reply(self.request(case), ask)
        messages, turns = self._script(case)
        messages = with_images(messages, await urls_to_send(case.images))
        for turn in turns:
            reply = await self._reply(self._chat(messages, case.tools), ask)
            if reply.truncated and self.default_cap:
                # Our cap has spoilt the conversation, so it has no answer.
                return Transcript("", reply.thinking, True, reply.served_model)
            messages = _continued(messages, reply.output, turn)
        return await self._reply(self._chat(messages, case.tools), ask)

    async def _reply(self, request: Request, ask: Ask) -> Transcript:
        reply = await ask(self.endpoint, request)
        if reply.kind is ReplyKind.REJECTED:
            raise NoAnswer(Error.CASE_REJECTED, reply.message)
        return Transcript(reply.text, reply.thinking, reply.kind is ReplyKind.TRUNCATED, reply.served_model)


def _continued(messages: list[Message], reply: str, turn: str) -> list[Message]:
    return [*messages, {"role": "assistant", "content": reply}, {"role": "user", "content": turn}]
