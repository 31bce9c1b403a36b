"""One patch run, step by step. Each step adds to the receipt, and any of them may end the run."""

import asyncio
import contextlib
import json
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

from twoclocks.calls.caller import Caller
from twoclocks.calls.recorded import calls_in
from twoclocks.errors import BadInput, Deferral, Reason
from twoclocks.ledger.log import Log
from twoclocks.patch import gate, layers, receipts
from twoclocks.patch.git import GitFailed, Pinned, git
from twoclocks.patch.job import PatchJob
from twoclocks.patch.layers import Layer
from twoclocks.patch.prompt import build_prompt, named_files, patch_in
from twoclocks.patch.receipts import (
    PatchRecord,
    Receipt,
    ReceiptRecord,
    Receipts,
    RepliedRecord,
    ResultRecord,
)
from twoclocks.patch.suite import Suite
from twoclocks.patch.worktree import uncommitted_error, uncommitted_files
from twoclocks.probe.host import baseline_hash, host_baseline, reference_timings
from twoclocks.providers.dialects import chat_request
from twoclocks.providers.exchange import ReplyKind
from twoclocks.sandbox.process import CodeLimits, CodeResult
from twoclocks.sandbox.user import remove, sandbox_user
from twoclocks.scrub import MASK
from twoclocks.text import storable

_DEFERRAL_LAYERS = dict.fromkeys((Reason.THROTTLED, Reason.QUOTA, Reason.BUDGET), Layer.QUOTA)
_DEFERRAL_LAYERS |= dict.fromkeys((Reason.SERVER_ERROR, Reason.TIMEOUT, Reason.NOT_SENT), Layer.ENDPOINT)
_TEST_FILE = re.compile(
    r"(?:^|/)(?:(?:tests?|__tests__|spec)/|(?:test_[^/]*|tests\.py|conftest\.py)$)|[._](?:test|spec)\.\w+$"
)


class End(StrEnum):
    """How a patch run ended."""

    PASSED = "passed"
    FAILED = "failed"
    REFUSED = "refused"
    NOT_APPLIED = "not_applied"
    DEFERRED = "deferred"
    MISCONFIGURED = "misconfigured"


class PatchRun:
    """One patch on its way from the model, through the gate, to the suite."""

    def __init__(self, job: PatchJob, run_id: str, caller: Caller, log: Log[Receipts], scratch: Path) -> None:
        self.job = job
        self.receipt: Receipt = {
            "run_id": run_id,
            "test": job.scrubbed(job.test),
            "model": job.model,
            "notes": [],
        }
        self._caller, self._store, self._log = caller, caller.store, log
        self._scratch, self._copy = scratch, scratch / "copy"

    @property
    def outcome(self) -> End | None:
        return End(self.receipt["outcome"]) if self.receipt.get("outcome") else None

    def steps(self) -> Iterator[tuple[str, Callable[[], Awaitable[None]]]]:
        """Each step with its name, in order, until one has ended the run."""
        for name, step in (
            ("pin_commit", self.pin),
            ("host_baseline", self.take_baseline),
            ("get_patch", self.obtain),
            ("path_gate", self.gate),
            ("apply_with_receipt", self.apply),
            ("run_suite", self.test),
            ("name_the_layer", self.diagnose),
        ):
            if self.outcome is None:
                yield name, partial(self._or_defer, step)

    async def pin(self) -> None:
        """Fetch the commit, and refuse whatever could not work, before a model is called."""
        job = self.job
        gate.allowlist(job.allow)
        pinned = self._pinned = await asyncio.to_thread(
            Pinned.fetch, job.repo, "HEAD" if job.revision is None else job.revision, self._scratch / "git"
        )
        ledger = Path(self._store.address)
        uncommitted = uncommitted_files(pinned.tree, ledger) if pinned.tree else []
        if uncommitted and job.revision is None:
            raise uncommitted_error(uncommitted)
        self._suite = Suite(pinned, job, hidden=[ledger])
        self._copy.mkdir()
        await self._suite.check_command(self._copy)
        self.receipt |= {"repository": pinned.source, "branch": pinned.branch, "git_commit": pinned.commit}
        if uncommitted:
            self.receipt["notes"].append("Your uncommitted changes are not in the commit that was used.")
        if job.task:
            self.receipt["files"] = named_files(pinned, job.task, job.files, job.allow)
            if not self.receipt["files"]:
                self.receipt["notes"].append(
                    "The model saw no file's text. Name files in the task or with --file."
                )

    async def take_baseline(self) -> None:
        """The hash is the probe's, so the two facts about the scratch disk stay out of it."""
        baseline, disk = (
            host_baseline() | await asyncio.to_thread(reference_timings),
            os.statvfs(self._scratch),
        )
        self.receipt["baseline_sha256"] = baseline_hash(baseline)
        self.receipt["baseline"] = baseline | {
            "scratch_free_mib": disk.f_bavail * disk.f_frsize >> 20,
            "scratch_noexec": bool(disk.f_flag & getattr(os, "ST_NOEXEC", 0)),
        }

    async def obtain(self) -> None:
        """Ask the model for the patch, unless the job brings one. Raises `Deferral` if the call must wait."""
        job = self.job
        if job.diff:
            self._patch = await self._log.io(receipts.kept, self._store, job.diff)
            return
        assert job.task and job.endpoint and job.model
        prompt = build_prompt(self._pinned, job.task, self.receipt["files"], job.allow, job.endpoint.key())
        params = job.model_dump(include={"max_tokens"}, exclude_unset=True)
        request = chat_request(
            job.endpoint, job.model, [{"role": "user", "content": prompt}], params, job.max_tokens
        )
        self.receipt["prompt_sha256"] = receipts.sha256(json.dumps(request.body, sort_keys=True).encode())
        calls = await calls_in(f"receipts/_calls/{self.receipt['run_id']}", self._caller, "patch")
        reply = await calls.ask(job.endpoint, request)
        if reply.kind is ReplyKind.REJECTED:
            why = f"The endpoint refused the prompt: {reply.message} Name fewer files, or lower --max-tokens."
            await self._end(End.MISCONFIGURED, Layer.ENDPOINT, why)
            return
        if usage := reply.usage:
            self.receipt |= {
                f"{kind}_tokens": getattr(usage, kind) for kind in ("prompt", "completion", "total")
            }
        text = storable(reply.text)
        await self._commit(
            RepliedRecord, output_sha256=await self._keep(text.encode()), served_model=reply.served_model
        )
        self._patch = patch_in(text).encode()
        if reply.kind is ReplyKind.TRUNCATED:  # What there is of it might apply, and be taken for the whole.
            await self._unusable(End.NOT_APPLIED, f"The reply was cut off at --max-tokens {job.max_tokens}.")
        elif not self._patch:
            await self._unusable(End.NOT_APPLIED, "The reply holds no unified diff.")

    async def gate(self) -> None:
        written = self.job.diff is None
        seen = self._seen = await asyncio.to_thread(
            gate.inspect, self._pinned, self._patch, self.job.allow, written
        )
        if not written and seen.error and not seen.paths:
            raise BadInput(f"--diff needs a patch as `git diff` writes it. Git said: {seen.error}")
        digest = await self._keep(seen.diff if seen.repaired and seen.diff else self._patch)
        self.receipt |= {"patch_sha256": digest, "paths": seen.paths}
        if seen.misses:
            await self._unusable(End.REFUSED, f"The gate refused the patch: {'; '.join(seen.misses[:20])}.")

    async def apply(self) -> None:
        """Apply the patch to a scratch copy, and commit the receipt."""
        exit_code, wall_s, error = self._seen.exit_code, self._seen.wall_s, self._seen.error
        if self._seen.diff:
            began = time.monotonic()
            try:
                wall_s = await asyncio.to_thread(self._fresh_copy, patched=True)
            except GitFailed as failure:
                exit_code, wall_s, error = failure.exit_code, time.monotonic() - began, str(failure)
        await self._commit(ReceiptRecord, apply_exit_code=exit_code, apply_s=wall_s)
        if layers.NO_SPACE.search(error):
            await self._end(
                End.NOT_APPLIED, Layer.HOST_LIMITS, f"The scratch folder is full. Git said: {error}"
            )
        elif exit_code:
            masked = " It holds a line from which a secret was scrubbed." * (MASK.encode() in self._patch)
            await self._unusable(End.NOT_APPLIED, f"The patch does not apply.{masked} Git said: {error}")
        elif not self._seen.diff:
            await self._unusable(End.NOT_APPLIED, "The patch changes nothing.")

    async def test(self) -> None:
        self.receipt["protection"] = self._suite.runner.protection
        result = self._patched = await self._run_suite()
        self.receipt |= {"suite_exit_code": result.exit_code, "suite_overran": result.overran}
        output = await self._keep(result.output.encode())
        self.receipt |= {"suite_s": result.wall_s, "suite_output_sha256": output}
        if not result.passed:
            return
        if not self.job.allow_test_changes and (weakened := await self._fails_committed_tests()):
            await self._end(End.FAILED, Layer.PATCH, weakened)
        else:
            await self._end(End.PASSED)

    async def _fails_committed_tests(self) -> str | None:
        """Run the suite again without the patch's changes to existing tests. Gives the evidence if it fails."""
        tests = [path for path in self._seen.paths if _TEST_FILE.search(path)]
        changed = [path for path in tests if path in self._pinned.modes]
        hooks = [path for path in tests if path not in changed and Path(path).name == "conftest.py"]
        if not (changed or hooks):
            return None
        await asyncio.to_thread(self._fresh_copy, patched=True)
        for path in hooks:
            (self._copy / path).unlink(missing_ok=True)
        if changed:
            git(self._copy, "--literal-pathspecs", "checkout", "-q", "HEAD", "--", *changed)
        if (await self._run_suite()).passed:
            return None
        return (
            f"The suite passes only with the patch's own changes to {', '.join([*changed, *hooks][:20])}. "
            "If those tests were meant to change, give --allow-test-changes."
        )

    async def diagnose(self) -> None:
        """Run the suite without the patch, and under the usual umask if this host has another."""
        await asyncio.to_thread(self._fresh_copy, patched=False)
        unpatched, usual_umask = await self._run_suite(), None
        if self.receipt["baseline"]["umask"] not in layers.USUAL_UMASKS and not self._patched.overran:
            await asyncio.to_thread(self._fresh_copy, patched=True, umask=0o022)
            usual_umask = await self._run_suite(umask=0o022)
        tip = await asyncio.to_thread(self._pinned.tip)
        failure = layers.SuiteFailure(
            self.receipt, self._earlier(), self._patched, unpatched, usual_umask, tip
        )
        await self._end(End.FAILED, *layers.diagnose(failure))

    async def _or_defer(self, step: Callable[[], Awaitable[None]]) -> None:
        try:
            await step()
        except Deferral as why:
            self.receipt["not_before"] = why.not_before
            if why.reason is Reason.MISCONFIGURED:
                await self._end(End.MISCONFIGURED, Layer.ENDPOINT, str(why))
            else:
                await self._end(End.DEFERRED, _DEFERRAL_LAYERS.get(why.reason), str(why))

    def _fresh_copy(self, patched: bool, umask: int = -1) -> float:
        """Gives the time that applying took. Git never enters a copy again once a suite has had it."""
        remove(self._copy)
        self._pinned.copy(self._copy, umask)
        began = time.monotonic()
        if patched:
            git(self._copy, "apply", "--index", "--whitespace=nowarn", given=self._seen.diff, umask=umask)
        return time.monotonic() - began

    async def _run_suite(self, umask: int | None = None) -> CodeResult:
        """A suite that the lease cuts short has no result, so it is deferred."""
        lease, limits = self._caller.lease, CodeLimits(self.job.test_timeout, self.job.memory_mb)
        suite = asyncio.create_task(self._suite.run(self._copy, limits, umask))
        try:
            while not suite.done():
                if why := lease.refusal():
                    raise why
                await asyncio.wait([suite], timeout=0.1)
        finally:
            suite.cancel()
            await asyncio.wait([suite])
        # Scrubbed whole, since a secret is harder to find in the pieces that a diagnosis quotes.
        return replace(suite.result(), output=self.job.scrubbed(suite.result().output))

    def _earlier(self) -> list[Receipt]:
        same, mine = ("repository", "test"), self.receipt
        others = (other for other in self._log.state.runs.values() if other["run_id"] != mine["run_id"])
        return [other for other in others if all(other[name] == mine[name] for name in same)]

    async def _unusable(self, end: End, why: str) -> None:
        layer, before = layers.other_patch_passed(self.receipt, self._earlier()) or (Layer.PATCH, "")
        await self._end(end, layer, f"{why} {before}".strip())

    async def _end(self, end: End, layer: Layer | None = None, evidence: str | None = None) -> None:
        await self._commit(
            ResultRecord, outcome=end.value, layer=layer, evidence=evidence and self.job.scrubbed(evidence)
        )

    async def _commit(self, kind: type[PatchRecord], **columns: Any) -> None:
        self.receipt = await receipts.commit(self._log, kind, self.receipt | columns)

    async def _keep(self, data: bytes) -> str:
        return await self._log.io(receipts.keep, self._store, data)


@contextlib.asynccontextmanager
async def patching(job: PatchJob, run_id: str, caller: Caller) -> AsyncIterator[PatchRun]:
    """A run whose scratch folder is removed afterwards."""
    log = await receipts.open_receipts(caller.store)
    with sandbox_user(job.run_as).scratch() as scratch:
        yield PatchRun(job, run_id, caller, log, scratch)
