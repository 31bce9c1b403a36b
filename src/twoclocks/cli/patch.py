"""`twoclocks patch`: gate, apply and test a patch, or show the receipts."""

import argparse
import asyncio
import os
import re
import sys
from typing import TYPE_CHECKING

from twoclocks.cli.options import endpoint_arguments, endpoint_from
from twoclocks.cli.output import emit_result, say
from twoclocks.cli.session import command_session
from twoclocks.errors import BadInput, Exit
from twoclocks.ledger.store import Store, open_store
from twoclocks.masking import mask
from twoclocks.patch.gate import MAX_PATCH_BYTES
from twoclocks.patch.git import checked_source

if TYPE_CHECKING:
    from twoclocks.patch.job import PatchJob
    from twoclocks.patch.receipts import Receipt

_SUITE_LINES_SHOWN = 25


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", nargs="?", metavar="TASK", help="what to change, in words; the files that it names are sent")
    add("--diff", metavar="FILE", help="a patch, in place of TASK and the model; - is standard input")
    add("--test", metavar="CMD", help="the suite: a shell command, run at the top of the scratch copy")
    add("--model", help="the model that writes the patch")
    add("--file", action="append", default=[], metavar="PATH", help="a file or folder to send to the model")
    add("--allow", action="append", metavar="PATH", help="where it may write (default: src/, test/, tests/)")
    add("--max-tokens", metavar="N", help="the cap on the reply (default: 4096)")
    add("--repo", metavar="PATH|URL", help="the repository to patch (default: the one that you are in)")
    add("--revision", metavar="REV", help="a branch, tag or commit (default: HEAD, if all is committed)")
    add("--allow-test-changes", action="store_true", help="pass a patch that needs its own changes to tests")
    add("--receipts", nargs="*", metavar="RUN", help="list the receipts, show one, or compare two")
    add = parser.add_argument_group("guarded runner").add_argument
    add("--test-timeout", metavar="TIME", help="the suite's time limit (default: 10m)")
    add("--memory-mb", metavar="N", help="the suite's memory limit (default: 4096)")
    add("--read", action="append", metavar="PATH", help="a further path that the suite may read")
    add("--run-as", metavar="USER", help="under root, the user that runs the suite (default: nobody)")
    add("--allow-unsandboxed", action="store_true", help="with no bubblewrap, run the suite as you")
    endpoint_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.receipts is not None:
        return _show_receipts(args)
    if not (args.test or "").strip() or (args.task is None) == (args.diff is None):
        raise BadInput(
            'Write `twoclocks patch "TASK" --test CMD --url U --model A`, or `--diff FILE --test CMD`.'
        )
    if args.task is not None and not (args.model and (args.url or args.endpoint)):
        raise BadInput("A TASK needs --model, and --url or --endpoint.")

    async def run_flow() -> Exit:
        from twoclocks.blocks.scrubbing import scrub_saved_secrets
        from twoclocks.flows.patch import patch
        from twoclocks.patch.receipts import open_receipts
        from twoclocks.tasks.steps import exit_status, run_here

        await scrub_saved_secrets(job.endpoint)  # Before Prefect is handed the job.
        ending = await run_here(patch, {"job": job, "label": args.label, "ledger": args.ledger}, say)
        receipts = await open_receipts(store)
        _show(store, receipts.state.runs[ending.result], args.json)
        return exit_status(ending.state)

    with command_session() as session:
        store = open_store(args.ledger)
        job = _job(args, store)
        return session.run(run_flow)


def _job(args: argparse.Namespace, store: Store) -> "PatchJob":
    from twoclocks.patch.job import PatchJob
    from twoclocks.patch.receipts import keep
    from twoclocks.settings.validation import validated

    repo = checked_source(args.repo or ".")
    given = {name: getattr(args, name) for name in ("task", "test", "revision", "allow", "read", "run_as")}
    given |= {"repo": repo, "test_timeout": args.test_timeout, "memory_mb": args.memory_mb}
    given |= {"allow_unsandboxed": args.allow_unsandboxed, "allow_test_changes": args.allow_test_changes}
    if args.diff is not None:
        given["diff"] = keep(store, _read_diff(args.diff))
    else:
        given |= {"model": args.model, "endpoint": endpoint_from(args), "max_tokens": args.max_tokens}
        # As for git, a path is relative to the current folder.
        here = [not args.repo and os.path.exists(file) for file in args.file]
        given["files"] = [os.path.relpath(f, repo) if h else f for f, h in zip(args.file, here, strict=True)]
    return validated(PatchJob, {name: v for name, v in given.items() if v is not None}, "The patch's flags")


def _read_diff(path: str) -> bytes:
    try:
        with sys.stdin.buffer if path == "-" else open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_PATCH_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > MAX_PATCH_BYTES:
        raise BadInput(f"{path} is over {MAX_PATCH_BYTES:,} bytes. Split the patch.")
    if not re.search(rb"(?m)^(\xef\xbb\xbf)?(diff --git |--- .*\n\+\+\+ )", data):
        raise BadInput(
            f"{path} holds no unified diff in UTF-8. Write it with `git diff --no-color --output FILE`."
        )
    if mask(text := data.decode(errors="replace")) != text:
        raise BadInput(
            f"{path} holds a secret from your environment, and a patch is stored in the ledger as it is. "
            "Take the secret out of the patch."
        )
    return data


def _show(store: Store, receipt: "Receipt", as_json: bool) -> None:
    from twoclocks.patch import receipts, show

    if receipt["outcome"] == "failed" and not as_json:
        output = receipts.kept(store, receipt["suite_output_sha256"]).decode()
        say("".join(f"| {line[:300]}\n" for line in output.splitlines()[-_SUITE_LINES_SHOWN:]))
    emit_result(as_json, receipt | show.kept_files(store, receipt), show.describe(store, receipt))


def _show_receipts(args: argparse.Namespace) -> int:
    from twoclocks.patch import receipts, show

    if len(args.receipts) > 2 or args.task or args.diff:
        raise BadInput("--receipts takes no run, one to show or two to compare, and no TASK or --diff.")
    store = open_store(args.ledger)
    stored = asyncio.run(receipts.open_receipts(store)).state
    chosen = [stored.find(prefix) for prefix in args.receipts]
    if len(chosen) == 1:
        _show(store, chosen[0], args.json)
    elif chosen:
        changed = receipts.differences(*chosen)
        emit_result(args.json, {"receipts": chosen, "changed": changed}, show.comparison(changed))
    else:
        every = list(stored.runs.values())
        emit_result(args.json, {"receipts": every}, show.listing(every))
    return Exit.DONE
