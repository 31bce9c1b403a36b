"""The outside world: an endpoint, and a function with an effect. Both note all that reaches them."""

import asyncio
import json
import re
import zlib
from collections import Counter
from dataclasses import dataclass

from limiters import Limit
from twoclocks.ledger.sweeps import Error
from twoclocks.providers.dialects import chat_request
from twoclocks.providers.exchange import Reply, ReplyKind, Usage
from twoclocks.transcript import Transcript
from twoclocks.usercode.threads import on_callers_loop
from twoclocks.variants.base import App, NoAnswer

MAX_TOKENS = 40
PRICE = {"input": 1, "output": 4}
_CHARGED = ("requests", "tokens", "nanodollars")


def true_answer(asked, prompt):
    """`asked` is a model or the function. `weak` always fails, so that a verdict comes early."""
    fixed = {"weak": "no", "strong": "yes"}
    return fixed.get(asked) or ("yes" if zlib.crc32(f"{asked} {prompt}".encode()) % 3 else "no")


def charged(disk, model=None):
    """The requests, tokens and money that the spend logs show for each run. An open reservation counts in full."""
    total, reserved = Counter(), {}
    for rows in disk.logs("spend").values():
        for row in rows:
            if row["kind"] == "reserve" and model in (None, row["model"]):
                reserved[row["attempt_id"]] = row
                total.update({(row["label"], name): row[name] for name in _CHARGED})
            elif row["kind"] == "settle" and (held := reserved.pop(row["attempt_id"], None)):
                total.update({(held["label"], n): row[n] - held[n] for n in _CHARGED})
    return total


@dataclass
class Seen:
    """One call. `fate` ends as `answered`, `failed`, or `cut` if its sender gave up on a sound call."""

    process: object
    asked: str
    case: str | None
    at: float
    tokens: int = 0
    fate: str = "answered"
    nanodollars: int = 0


class Provider:
    """`trouble` is the share of calls that meet each fault. The cases in `rejects` are always rejected."""

    def __init__(self, world, disk, latency_s, trouble, limiter):
        self.world, self.disk = world, disk
        self.latency_s, self.trouble = latency_s, trouble
        self.limiter = Limit(*limiter) if limiter else None
        self.seen = []
        self.rejects = set()

    def _meets(self, fault, weight=1):
        met = self.world.chance(self.trouble * weight)
        self.world.counts[fault] += met
        return met

    def _arrive(self, asked, case):
        process = asyncio.get_running_loop()
        if process.dead:
            raise asyncio.CancelledError
        self.seen.append(call := Seen(process, asked, case, self.world.now))
        own = [other for other in self.seen if other.process is process and other.asked == asked]
        if asked not in ("function", "undo") and charged(self.disk, asked)[process.name, "requests"] < len(
            own
        ):
            self.world.breach("reserved first", f"{process.name} called {asked} with no reservation")
        if case:
            recorded = asked in ("judge", "agent")
            kind, column = ("call", "model") if recorded else ("intent", "variant")
            mark = (kind, process.name, case, "function" if asked == "undo" else asked)
            rows = self.disk.rows[process.folder]
            intents = sum((row["state"], row["run"], row["case_id"], row[column]) == mark for row in rows)
            if intents < sum(other.case == case for other in own):
                self.world.breach("intent first", f"{process.name} sent {case} to {asked} with no intent")
        return call

    def _takes_s(self):
        return self.latency_s * self.world.random.uniform(1, 1.3)

    async def send(self, endpoint, request, timeout_s):
        prompt = request.body["messages"][-1]["content"]
        case = re.search(r"\bc\d+\b(?=\n\nReference|\Z)", prompt)
        call = self._arrive(request.model, case and case[0])
        reply, takes_s = self._reply(call, request, prompt)
        if reply.kind is not ReplyKind.ANSWER:
            call.fate = "failed"
        if takes_s > timeout_s:
            call.fate = "cut" if call.fate == "answered" else call.fate
            reply, takes_s = Reply(ReplyKind.TIMEOUT), timeout_s
        await asyncio.sleep(takes_s)
        reply.latency_s = takes_s
        return reply

    def _reply(self, call, request, prompt):
        text, rng = true_answer(request.model, prompt), self.world.random
        asked = len(json.dumps(request.body)) // 4
        tokens = asked + rng.randint(1, MAX_TOKENS)
        reply = self.limiter.reply(self.world.now) if self.limiter else Reply(ReplyKind.ANSWER)
        if text == "no" and self._meets("throttles of wrong answers", 3):
            reply = Reply(ReplyKind.THROTTLED, wait_s=rng.choice([None, 0.5, 1]))
        if (
            call.case
            and call.asked != "judge"
            and (call.case in self.rejects or self.world.chance(self.trouble / 2))
        ):
            self.world.counts["rejected cases"] += 1
            reply = Reply(ReplyKind.REJECTED, message="The prompt was filtered.")
        if self._meets("spent quotas", 0.1):
            reply = Reply(ReplyKind.QUOTA, quota_period="day")
        if reply.kind is not ReplyKind.ANSWER:
            reply.may_have_run = False
            return reply, 0.02
        call.tokens = tokens
        call.nanodollars = 1000 * (asked * PRICE["input"] + (tokens - asked) * PRICE["output"])
        if self._meets("server errors"):
            return Reply(ReplyKind.SERVER_ERROR, status=500), self._takes_s()
        if self._meets("timeouts", 0.3):
            return Reply(ReplyKind.TIMEOUT), 1e9
        if graded := re.search(r"answers:\n- (\w+)\n\nAnswer:\n\w+\n(\w+)", prompt):
            text = f"GRADE: {'PASS' if graded[1] == graded[2] else 'FAIL'}"
            if self._meets("unreadable grades"):
                text, call.fate = "Hard to say.", "failed"
        if call.asked == "agent":  # Each reply is a new one, as a sampled model's is.
            text = f"turn{len(self.seen)}"
        reply.text, reply.status = text, 200
        reply.usage = None if self._meets("replies without usage") else Usage(asked, tokens - asked, tokens)
        return reply, self._takes_s()

    async def apply(self, asked, case):
        call = self._arrive(asked, case)
        if self._meets("timeouts", 0.5):
            call.fate = "failed"
            await asyncio.sleep(1e9)
        call.fate = "cut"
        await asyncio.sleep(self._takes_s())
        call.fate = "answered"
        return true_answer(asked, case)


@on_callers_loop
async def function(case):
    return await asyncio.get_running_loop().provider.apply("function", case["input"])


@on_callers_loop
async def undo(case):
    await asyncio.get_running_loop().provider.apply("undo", case["input"])


class Agent(App):
    """An app of several calls, each of which quotes the reply before it."""

    timeout_s, on_lost = 10_000.0, "replay"

    def __init__(self, endpoint):
        self.endpoint = endpoint

    def asked(self, case):
        raise AssertionError("the plan has its keys from the function that this stands in for")

    async def answer(self, case, repeat, calls):
        said = "start"
        for _ in range(3):
            messages = [{"role": "user", "content": f"{said} {case.id}"}]
            reply = await calls.ask(
                self.endpoint, chat_request(self.endpoint, "agent", messages, {"max_tokens": MAX_TOKENS})
            )
            if reply.kind is ReplyKind.REJECTED:
                raise NoAnswer(Error.CASE_REJECTED, reply.message)
            said = reply.text
        return Transcript(true_answer("agent", case.id))

    async def undo(self, case):
        raise AssertionError("it is simply run again")
