"""Import promptfoo configs, and where all checks convert, compare each pass with promptfoo's own.

    PEERS=FOLDER python benchmarks/promptfoo_import.py [--count-only] CONFIG...

PEERS is the folder that peers/install.sh filled. Both tools get a copy of the config whose providers and graders
are models of one local endpoint. Each model writes a kind of reply from the case's checks, so some pass and some fail.
"""

import argparse
import asyncio
import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from twoclocks import read_units
from twoclocks.calls.caller import calling
from twoclocks.calls.lease import Lease
from twoclocks.clock import Clock
from twoclocks.errors import BadInput
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import Origin
from twoclocks.promptfoo.convert import convert
from twoclocks.promptfoo.files import file_data
from twoclocks.promptfoo.findings import Findings
from twoclocks.promptfoo.prompts import read_prompts
from twoclocks.promptfoo.rows import Rows
from twoclocks.promptfoo.writing import cases_text, sweep_text
from twoclocks.settings.yamlfile import read_yaml
from twoclocks.sweep.engine import Steps, work_on
from twoclocks.sweep.job import Job
from twoclocks.sweep.options import RunOptions
from twoclocks.sweep.plan import make_plan
from twoclocks.sweep.spec import SweepSpec

LIKED = "zqx"
"""The local judge passes a reply that holds this word."""
MODELS = ("right", "upper", "lower", "partial", "forbidden", "padded", "json", "echo", "empty")


def values(checks: list[dict], negated: bool) -> list[str]:
    found = []
    for check in checks:
        found += values(check.get("checks", []), negated)
        if check.get("negate", False) == negated:
            value = check.get("value") or re.findall(r"(?<![\\\w-])[^\W\d]{3,}", check.get("pattern", ""))
            found += [value] if isinstance(value, str) else value
    return found


def reply(model: str, checks: list[dict], question: str) -> str:
    wanted = values(checks, False)
    whole = any(check["type"] == "exact" or check.get("strict") for check in checks)
    right = " ".join(wanted if whole else [*wanted, LIKED, "42"])
    return {
        "right": right,
        "upper": right.upper(),
        "lower": right.lower(),
        "partial": " ".join(wanted[1:] or ["no"]),
        "forbidden": " ".join([right, *values(checks, True)]),
        "padded": f" {right}\n",
        "json": json.dumps({"answer": right}, ensure_ascii=False),
        "echo": f"{question} {LIKED}",
        "empty": "",
    }[model]


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        model, messages = request["model"], json.dumps(request["messages"], sort_keys=True)
        if model == "judge":
            liked = LIKED in messages
            text = json.dumps({"pass": liked, "score": int(liked), "reason": "r", "category": "DC"[liked]})
            if "GRADE: PASS" in messages or "SCORE: N" in messages:
                text = f"GRADE: {'PASS' if liked else 'FAIL'}\nSCORE: {int(liked)}"
            elif "Y or N" in messages or '\\"Y\\"' in messages:
                text = "NY"[liked]
        else:
            self.server.asked.add(messages)
            text = reply(model, self.server.checks.get(messages, []), str(request["messages"][-1]["content"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 10}
        body = json.dumps({"model": model, "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def with_grader(value: object, grader: dict) -> object:
    if isinstance(value, dict):
        return {
            key: grader if key == "provider" else with_grader(item, grader) for key, item in value.items()
        }
    return [with_grader(item, grader) for item in value] if isinstance(value, list) else value


def local_copy(config: Path, folder: Path, url: str) -> Path:
    def provider(model: str) -> dict:
        return {"id": f"openai:chat:{model}", "label": model, "config": {"apiBaseUrl": url, "apiKey": "none"}}

    shutil.copytree(config.parent, folder, ignore=shutil.ignore_patterns(".*", "node_modules"), symlinks=True)
    data = {
        k: v for k, v in file_data(config).items() if k in ("prompts", "tests", "defaultTest", "scenarios")
    }
    data = with_grader(data, provider("judge"))
    data["providers"] = list(map(provider, MODELS))
    default = data.get("defaultTest") or {}
    default = file_data(folder / default.removeprefix("file://")) if isinstance(default, str) else default
    data["defaultTest"] = default | {
        "options": (default.get("options") or {}) | {"provider": provider("judge")}
    }
    (copy := folder / "local.json").write_text(json.dumps(data))
    return copy


def theirs(config: Path) -> list[bool]:
    """Each pass, by test, then provider, then prompt."""
    here = Path(os.environ["PEERS"]) / "promptfoo"
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    env = {f"PROMPTFOO_DISABLE_{name}": "1" for name in off} | {
        "PROMPTFOO_CONFIG_DIR": str(config.parent / "promptfoo-state"),
        "PATH": f"{here}/node/bin:/usr/bin:/bin",
        "NODE_OPTIONS": f"--require {here}/loopback-only.cjs",
    }
    flags = [
        "-c",
        config.name,
        "-o",
        "theirs.json",
        "--no-cache",
        "--no-table",
        "--no-share",
        "--no-progress-bar",
    ]
    command = [here / "node_modules/.bin/promptfoo", "eval", *flags]
    done = subprocess.run(command, cwd=config.parent, env=env, capture_output=True, text=True, timeout=600)
    if not (config.parent / "theirs.json").exists():
        raise BadInput(f"promptfoo refuses it: {(done.stdout + done.stderr)[:900]}")
    results = json.loads((config.parent / "theirs.json").read_text())["results"]["results"]
    return [one["success"] for one in sorted(results, key=lambda one: (one["testIdx"], one["promptIdx"]))]


async def run_engine(sweep: Path, ledger: Path) -> None:
    """What `twoclocks sweep` runs, without the start of a Prefect server for each config."""
    plan = make_plan(SweepSpec.model_validate(read_yaml(sweep).data), sweep.parent)
    job = Job(plan, RunOptions(), Origin(command="benchmark", ledger=None, submitted=False))
    async with calling(
        open_store(ledger), Lease(Clock(), math.inf, 0), label="local", concurrency=8
    ) as caller:
        await work_on(job, caller, Steps())


def ours(config: Path) -> dict[tuple[str, str], bool]:
    converted, sweep, ledger = convert(config), config.with_name("ours.yaml"), config.with_name("ours-ledger")
    sweep.write_text(sweep_text(converted, config.name, "ours.jsonl"), encoding="utf-8")
    config.with_name("ours.jsonl").write_text(cases_text(converted), encoding="utf-8")
    asyncio.run(run_engine(sweep, ledger))
    units = read_units(converted.sweep["name"], ledger).set_index(["case_id", "variant"])["passed"]
    order = [(case["id"], variant) for case in converted.cases for variant in converted.sweep["variants"]]
    return {unit: bool(units.fillna(False)[unit]) for unit in order}


def compare(config: Path, server: ThreadingHTTPServer) -> Counter:
    with tempfile.TemporaryDirectory() as scratch:
        copy = local_copy(config, Path(scratch) / "copy", f"http://127.0.0.1:{server.server_port}/v1")
        data = file_data(copy)
        reader = Rows(data, copy.parent, Findings())
        rows, prompts = reader.read(), read_prompts(data.get("prompts"), copy.parent, Findings())
        if any(one != data["defaultTest"]["options"]["provider"] for one in reader.graders):
            raise BadInput("a test names its own grader, which is not local")
        server.checks = {
            json.dumps(p.messages(row), sort_keys=True): row.checks for row in rows for p in prompts
        }
        server.asked = asked_by_them = set()
        their_passes = theirs(copy)
        server.asked = asked_by_us = set()
        our_passes = ours(copy)
    differing = [
        unit for (unit, one), other in zip(our_passes.items(), their_passes, strict=True) if one != other
    ]
    for what in [*differing[:5], *list(asked_by_them - asked_by_us)[:2]]:
        print(f"  differs: {str(what)[:400]}")
    return Counter(
        compared=1,
        units=len(their_passes),
        passes=sum(their_passes),
        differing_units=len(differing),
        differing_prompts=len(asked_by_them - asked_by_us),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+", type=Path)
    parser.add_argument("--count-only", action="store_true", help="do not run either tool's evaluation")
    args = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Endpoint)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    total: Counter = Counter()
    for config in args.configs:
        figures = Counter(configs=1)
        try:
            findings = convert(config).findings
            figures.update(imported=1, checks=findings.checks, converted=findings.converted_checks)
            figures["with_nothing_left_out"] = int(not findings.unconverted)
            # What is not converted may be a stranger's code, which promptfoo would run.
            left_out = [
                one
                for one in findings.unconverted
                if not re.match("a provider|a grader|no model|`config", one)
            ]
            if findings.checks and not left_out:
                figures["with_all_checks"] = 1
                figures += Counter() if args.count_only else compare(config, server)
            print(
                config,
                dict(figures),
                *(f"\n  left out: {what[:110]}" for what in findings.unconverted),
                flush=True,
            )
        except BadInput as why:
            print(config, why, flush=True)
        total += figures
    print(dict(total))


if __name__ == "__main__":
    main()
