"""A machine that knows the control plane only by its address and secret."""

from commands import Commands


def test_a_triage_is_submitted_to_the_address_in_the_browser_and_a_worker_says_its_lease(plane, tmp_path):
    (tmp_path / "ci.log").write_text("1 failed\n")
    page = f"{plane.url}/v2/dashboard?tab=runs"
    with Commands(tmp_path) as afar:
        afar.env["TWOCLOCKS_SECRET"] = plane.secret
        flags = ["--url", "http://127.0.0.1:1/v1", "--model", "m", "--submit", "--ledger", page]
        said = afar.start("triage", "ci.log", *flags).stderr.readline()
        (run,) = plane.runs(said.split()[1].removesuffix("."))
        plane.api(f"/flow_runs/{run['id']}", method="DELETE")
        assert run["deployment_id"] == plane.deployment("triage")["id"]

        assert "twoclocks token" in afar("worker", page, status=2).err
        lines = afar.start("worker", page, "--lease", "50m", env={"TWOCLOCKS_SECRET": plane.token}).stderr
        assert "Its lease ends in " in next(line for line in lines if "waiting for runs" in line)
