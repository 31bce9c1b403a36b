"""The commands that inputs.py leaves out, on a small and a large input: `python benchmarks/other_commands.py`.

It prints a Markdown table of whole processes, with `twoclocks up` running, and checks that each did its work.
`patch` needs git and bubblewrap. worker.py measures `worker`.
"""

import argparse
import csv
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

from fleet import Machine
from harnesses import case_file
from inputs import Shape, beside_up, print_table, run_step, write_sweep
from witness import Witness, arithmetic, arithmetic_cases


@dataclass(frozen=True)
class Size:
    """How large each input is. `cases` are those of a sweep, a promptfoo config and a recording."""

    pairs: int
    log_lines: int
    files: int
    drilled: int
    cases: int
    labels: int

    def __str__(self) -> str:
        return (
            f"{self.pairs} probe pairs, {self.log_lines:,} log lines, {self.files:,} files, "
            f"{self.drilled:,} cases drilled, {self.cases:,} cases, {self.labels:,} labels"
        )


SIZES = {"small": Size(20, 100, 3, 40, 40, 20), "large": Size(200, 500_000, 5000, 2000, 10_000, 2000)}
CAUSE = "KeyError: 'total_in_cents'"
FIX = "--- a/src/calc.sh\n+++ b/src/calc.sh\n@@ -1 +1 @@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n"


def answer(model: str, prompt: str) -> str:
    if model == "reader":
        number = re.search(rf"L(\d+): {CAUSE}", prompt)
        return f'Cause: a key is missing.\nL{number[1]}: "{CAUSE}"\nBasis: shown' if number else "Unknown."
    return f"```diff\n{FIX}```" if model == "coder" else arithmetic(model, prompt)


class Column:
    """The cells of one size, by step."""

    def __init__(self, size: Size, witness: Witness, *, processor: bool) -> None:
        self.size, self.witness, self.processor = size, witness, processor
        self.cells: dict[str, str] = {}

    def printed(self, title: str, step: str) -> str:
        run, printed = run_step(step)
        self.cells[title] = f"{run.processor_s:.2f} s" if self.processor else str(run)
        return printed

    def result(self, title: str, step: str) -> dict:
        printed = self.printed(title, f"{step} --json")
        return json.JSONDecoder().raw_decode(printed, re.search(r"^\{", printed, re.M).start())[0]

    def served(self, title: str, words: list[str], path: str, body: dict | None = None) -> str:
        """Times a server from its start to its first reply."""
        began = time.monotonic()
        server = Machine(Path(words[0]).absolute(), [*words, "--port", 0], {})
        try:
            url = server.process.stdout.readline().split()[0].rstrip("/") + path
            reply = httpx.request("POST" if body else "GET", url, json=body, timeout=60, trust_env=False)
            self.cells[title] = "" if self.processor else f"{time.monotonic() - began:.1f} s"
            return reply.raise_for_status().text
        finally:
            server.kill()


def probe(column: Column) -> None:
    pairs, url = column.size.pairs, column.witness.url
    column.result("probe, the host alone", "probe")
    column.result("probe", f"probe --url {url} --model m --pairs {pairs}")
    assert column.witness.stats()["served"] >= pairs
    (entries,) = column.result("probe --history", "probe --history --html probes.html")["boxes"].values()
    assert len(entries) == 2


def log_lines(count: int) -> Iterator[str]:
    """A CI log of about 100 bytes a line. Some lines only look like trouble, and the cause is a third of the way in."""
    for number in range(count):
        text = (
            f"tests/unit/test_orders_{number % 300}.py::test_total[{number}] PASSED [{number * 100 // count}%]",
            f"Downloading https://files.example.org/packages/{number:x}/lib-{number % 40}.whl (24 kB)",
            f"INFO worker-{number % 8} GET /api/orders/{number} took {number % 90} ms, 0 errors",
            f"   Compiling module_{number} v0.{number % 30}.1 (/home/runner/work/app/crates)",
        )[number % 4]
        text = text if number % 50 else f"request {number} timed out, so it is tried again"
        yield f"2026-03-01T10:00:00.{number:07}Z {CAUSE if number == count // 3 else text}\n"


def triage(column: Column) -> None:
    with open("build.log", "w") as log:
        log.writelines(log_lines(column.size.log_lines))
    result = column.result("triage", f"triage build.log --url {column.witness.url} --model reader")
    assert result["citations"] == [{"line": column.size.log_lines // 3 + 1, "text": CAUSE}]


def patch(column: Column) -> None:
    for number in range(column.size.files - 1):
        path = Path(f"repo/src/part{number // 50}/module{number}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"VALUE_{line} = {number * line}\n" for line in range(200)))
    Path("repo/src/calc.sh").write_text("echo $(($1 - $2))\n")
    Path("fix.diff").write_text(FIX)
    git = ["git", "-C", "repo", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], check=True)
    step = "patch --repo repo --test 'test $(sh src/calc.sh 2 3) = 5'"
    asked = f"{step} 'Make src/calc.sh add.' --url {column.witness.url} --model coder"
    assert column.result("patch", asked)["outcome"] == "passed"
    assert column.result("patch --diff", f"{step} --diff fix.diff")["outcome"] == "passed"
    assert len(column.result("patch --receipts", "patch --receipts")["receipts"]) == 2


def drill(column: Column) -> None:
    cases = case_file(Path(), column.size.drilled)
    result = column.result("drill --runs 2", f"drill {cases} --url {column.witness.url} --model m --runs 2")
    assert result["kills"] == 2
    assert result["clean"] == {"m": {"units": column.size.drilled, "pass_rate": 0.75}}


def stored(column: Column) -> None:
    """The commands that need finished sweeps."""
    cases, labels = column.size.cases, column.size.labels
    write_sweep(Shape("", cases), column.witness.url)
    for name, more in (("night-1", ""), ("night-2", "--reuse night-1")):
        run_step(f"sweep sweep.yaml --name {name} --concurrency 32 --cases-per-task 100 {more}")

    def length(title: str, call: str, part: str = "") -> int:
        return int(column.printed(title, f"print(len({call}{part}))"))

    assert len(column.result("compare", "compare night-1 night-2")["comparisons"]) == 1
    column.printed("compare --html", "compare night-1 night-2 --html r.html")
    assert f'"c{cases - 1}"' in Path("r.html").read_text()
    assert length("compare_sweeps()", "compare_sweeps('night-1', 'night-2')", ".units()") == 2 * cases
    assert "night-2" in column.printed("trend --html", "trend 'night-*' --html trend.html")
    assert "night-2" in column.printed("read_trend()", "print(read_trend('night-*'))")
    assert length("read_records()", "read_records('night-1')") > 3 * cases
    assert length("read_transcripts()", "read_transcripts('night-1')") == cases

    assert column.result("label", f"label night-1 --sample {labels} --csv sheet.csv")["rows"] == labels
    call = f"print(write_label_sheet('night-1', 'other.csv', sample={labels}))"
    assert int(column.printed("write_label_sheet()", call)) == labels
    mark_all_passed(Path("sheet.csv"))
    assert column.result("summary --labels", "summary night-1 --labels sheet.csv")["labels"]

    ledger = str(Path("ledger").absolute())
    assert "75.0%" in column.served(
        "view, to a sweep's page", ["view", "--ledger", ledger], "/sweeps/night-1"
    )
    column.result("delete", "delete night-1 night-2 --yes")
    assert "night-" not in run_step("list")[1]


def mark_all_passed(sheet: Path) -> None:
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"passed": 1} for row in csv.DictReader(file)]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def from_files(column: Column) -> None:
    """The commands that read a file of cases, and call no model."""
    cases = arithmetic_cases(column.size.cases)
    with open("promptfooconfig.yaml", "w") as config:
        config.write("prompts: ['{{ question }}']\nproviders: ['openai:gpt-4o-mini']\ntests:\n")
        for case in cases:
            config.write(f"- vars:\n    question: {case['input']}\n")
            config.write(f"  assert:\n  - type: contains\n    value: '{case['expected']}'\n")
    result = column.result("import", "import promptfooconfig.yaml --output imported.yaml")
    assert result["converted_checks"] == len(cases)

    replies = [{"model": "m", "prompt": case["input"], "reply": case["expected"]} for case in cases]
    (recording := Path("replies.jsonl").absolute()).write_text("\n".join(map(json.dumps, replies)))
    request = {"model": "m", "messages": [{"role": "user", "content": cases[-1]["input"]}]}
    reply = column.served("replay, to a reply", ["replay", str(recording)], "/chat/completions", request)
    assert json.loads(reply)["choices"][0]["message"]["content"] == cases[-1]["expected"]

    write_sweep(Shape("", len(cases)), column.witness.url)
    assert len(column.result("submit", "submit sweep.yaml --ledger home/ledger")["runs"]) == 1


def without_input(column: Column) -> None:
    if column.size is SIZES["small"]:
        assert "sample/sweep.yaml" in column.result("init", "init sample")["written"]
        assert "variants" in json.loads(column.printed("schema", "schema"))["properties"]
        assert column.result("benchmarks", "benchmarks")["benchmarks"]
        assert column.result("token", "token one")["name"] == "one"
        assert column.result("demo", "demo")["variants"]


GROUPS = {group.__name__: group for group in (probe, triage, patch, drill, stored, from_files, without_input)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--processor", action="store_true", help="show processor time, without the servers'")
    args = parser.parse_args()
    witness, columns = Witness(answer=answer).start(), {}
    with tempfile.TemporaryDirectory() as work:
        for name in args.sizes:
            column = Column(SIZES[name], witness, processor=args.processor)
            with beside_up(Path(work, name)):
                for group in args.groups:
                    witness.reset()
                    GROUPS[group](column)
            columns[str(column.size)] = column.cells
    print_table(columns)


if __name__ == "__main__":
    main()
