"""What a sweep's process leaves out, to fit a small box."""


def test_a_sweep_does_not_import_pandas(cli, witness):
    words = ("sweep", cli.cases(4), "--url", witness.url, "--model", "a", "--model", "b")
    finished = cli(*words, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in finished.err.splitlines()}
    assert imported & {"prefect", "pandas.core"} == {"prefect"}
