def test_a_triage_runs_on_a_worker_that_has_neither_the_log_nor_the_key(plane, laptop, start_worker, witness):
    (laptop.folder / "ci.log").write_text("using an-odd-model-key\nE   KeyError: 'total'\n")
    witness.answer = lambda *_: "L2: \"KeyError: 'total'\"\nBasis: shown"
    start_worker(plane)
    flags = ["--url", witness.url, "--model", "m", "--api-key-env", "ACCESS", "--submit", "--json"]
    result = laptop("triage", "ci.log", *flags, env={"ACCESS": "an-odd-model-key"}).json
    assert result["citations"] == [{"line": 2, "text": "E   KeyError: 'total'"}]
    (run,) = plane.api("/flow_runs/filter", {"flow_runs": {"name": {"any_": [result["triage"]]}}})
    assert (run["deployment_id"], run["state_name"]) == (plane.deployment("triage")["id"], "Completed")
    assert "KeyError" not in repr(run["parameters"])
    ((_, prompt),) = witness.served
    assert prompt.startswith("L1: using [REDACTED]\n")
