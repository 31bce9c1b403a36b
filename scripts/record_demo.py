"""Record live models' replies to the demo's cases in data/demo/replies.jsonl.

Replies already in the file are kept, so the same command resumes.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Any

import httpx
import yaml

DEMO = Path(__file__).resolve().parents[1] / "data" / "demo"
REPLIES = DEMO / "replies.jsonl"
CALLS_AT_ONCE = 8
TIMEOUT_S = 600
writing = Lock()


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def record(client: httpx.Client, model: str, prompt: str, params: dict[str, Any]) -> None:
    request = {"model": model, "messages": [{"role": "user", "content": prompt}], **params}
    started = time.monotonic()
    body = client.post("chat/completions", json=request).raise_for_status().json()
    latency_s = time.monotonic() - started
    # llama-server answers with the model that it has loaded, whichever one is asked for.
    if body["model"] != model:
        raise SystemExit(f"{client.base_url} serves {body['model']}, not {model}. Check the URLs' order.")
    choice, usage = body["choices"][0], body["usage"]
    row = {
        "model": model,
        "prompt": prompt,
        "reply": choice["message"]["content"],
        "finish_reason": choice["finish_reason"],
        "prompt_tokens": usage["prompt_tokens"],
        "completion_tokens": usage["completion_tokens"],
        "latency_s": round(latency_s, 3),
    }
    with writing, REPLIES.open("a", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps(row) + "\n")


def record_model(url: str, model: str, prompts: list[str], params: dict[str, Any]) -> None:
    with httpx.Client(base_url=url, timeout=TIMEOUT_S) as client, ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        list(pool.map(lambda prompt: record(client, model, prompt, params), prompts))


def main() -> None:
    sweep = yaml.safe_load((DEMO / "sweep.yaml").read_bytes())
    parser = argparse.ArgumentParser(description=__doc__)
    for name, variant in sweep["variants"].items():
        parser.add_argument(name, help=f"URL of a server for {variant['model']}, ending in /v1")
    urls = vars(parser.parse_args())

    REPLIES.touch()
    recorded = {(row["model"], row["prompt"]) for row in read_lines(REPLIES)}
    prompts = [case["input"] for case in read_lines(DEMO / sweep["cases"])]
    for name, variant in sweep["variants"].items():
        missing = [prompt for prompt in prompts if (variant["model"], prompt) not in recorded]
        print(f"{variant['model']}: {len(missing)} of {len(prompts)} to record", flush=True)
        record_model(urls[name], variant["model"], missing, sweep["params"])


if __name__ == "__main__":
    main()
