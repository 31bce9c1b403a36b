"""Input past a limit is refused by the command line, in a process that has little memory and processor time."""

import gzip
import json
import sys

import pytest

CAPPED = f"""
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, ({1 << 30},) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
runpy.run_module("twoclocks", run_name="__main__")
"""
CASE = b'{"input": "a", "expected": "b"}\n'
ALIASES = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
PAST = {
    "long.jsonl": (lambda: CASE + json.dumps({"input": "x" * 16_000_001}).encode(), "16,000,000 characters"),
    "deep.jsonl": (lambda: b'{"input": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "64 levels"),
    "bomb.jsonl.gz": (lambda: gzip.compress(b"x" * 2**24) * 256, "512 MB"),
    "many.jsonl": (lambda: CASE * 2001, "limit of 2,000,000"),
    "big.yaml": (lambda: b"#" * 1_000_001, "1,000,000 bytes"),
    "deep.yaml": (lambda: b"params: " + b"[" * 100_000 + b"]" * 100_000, "64 levels"),
    "aliases.yaml": (lambda: f"a0: &a0 x\n{ALIASES}".encode(), "50,000 values"),
}


@pytest.mark.parametrize("name", PAST)
def test_input_past_a_limit_is_refused_before_any_call(cli, witness, name):
    content, limit = PAST[name]
    (cli.folder / name).write_bytes(content())
    words = ["sweep", name, "--url", witness.url, "--model", "a", "--repeats", "1000"]
    refused = cli.finish(cli.spawn([sys.executable, "-c", CAPPED, *words]), 2)
    assert limit in refused.err and len(refused.err) < 500
    assert not witness.served and not cli.ledger.exists()


def test_a_million_units_in_a_gibibyte_are_refused_with_the_cause(cli, witness):
    words = ["sweep", cli.cases(1000), "--url", witness.url, "--model", "a", "--repeats", "1000"]
    refused = cli.finish(cli.spawn([sys.executable, "-c", CAPPED, *words]), 2)
    assert "1,000,000 units" in refused.err and "memory limit of 1,024 MiB" in refused.err
    assert not witness.served
