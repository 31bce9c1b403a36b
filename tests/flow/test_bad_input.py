"""Bad input gets one message that names the place and the remedy, exit 2, and no call."""

import pytest

SWEEP = "cases: cases.jsonl\nendpoint: URL\nvariants: {a: a}\n"


@pytest.mark.parametrize(
    ("files", "flags", "said"),
    [
        ({"s.yaml": SWEEP + "scorrer: exact\n"}, [], ["s.yaml, line 4", "scorer"]),
        ({"s.yaml": SWEEP + "prompt: '{{ question }}'\n"}, [], ["cases.jsonl, line", "question", "input"]),
        ({"s.yaml": SWEEP + "prompt: 'Say {input}'\n"}, [], ["uses no column", "{{ input }}"]),
        ({"s.yaml": SWEEP, "c.csv": "input,expected\n"}, ["--cases", "c.csv"], ["c.csv has no cases"]),
        ({"s.yaml": SWEEP}, ["--name", "../up"], ["cannot be a name"]),
        ({"s.yaml": SWEEP}, ["--tokens-per-day", "lots"], ["tokens_per_day"]),
        ({"s.yaml": SWEEP}, ["--api-key-env", "NOT_SET_HERE"], ["set the environment variable NOT_SET_HERE"]),
    ],
)
def test_one_message_and_no_call(cli, witness, files, flags, said):
    cli.cases(3)
    for name, text in files.items():
        (cli.folder / name).write_text(text.replace("URL", witness.url))
    refused = cli("sweep", "s.yaml", "--json", *flags, status=2)
    assert refused.err == f"twoclocks: {refused.json['error']}\n"
    assert all(text in refused.err for text in said), refused.err
    assert witness.stats()["served"] == 0
    assert not (cli.ledger / "sweeps").exists()
