"""A closed terminal stops a sweep as SIGTERM does, unless it was started under `nohup`."""

import os
import pty
import signal
import subprocess
import sys
import time

from fleet import until

ON_TERMINAL = "import os, runpy; os.login_tty(0); runpy.run_module('twoclocks', run_name='__main__')"
PRINTS = """
def score(case, output):
    print("scoring", flush=True)
    return True
"""


def test_calls_in_flight_land_and_are_charged_what_they_used(cli, witness):
    witness.holds = lambda number: True
    (cli.folder / "prints.py").write_text(PRINTS)
    (cli.folder / "cases.yaml").write_text(
        f"cases: {cli.cases(40)}\nendpoint: {witness.url}\nvariants: {{a: a}}\nparams: {{max_tokens: 8192}}\n"
        "scorer: {type: python, function: prints.py:score}"
    )
    window, terminal = pty.openpty()
    command = [sys.executable, "-c", ON_TERMINAL, "sweep", "cases.yaml", "--concurrency", "4"]
    with subprocess.Popen(command, cwd=cli.folder, env=os.environ | cli.env, stdin=terminal) as process:
        os.close(terminal)
        until(lambda: witness.cases == 4)
        os.close(window)
        time.sleep(0.2)
        process.send_signal(signal.SIGHUP)  # The shell passes its own on.
        time.sleep(0.2)
        witness.holds = None
        assert process.wait(120) in (2, 75)
    variant = cli("summary", "cases", "--json", status=75).json["variants"]["a"]
    assert (variant["passed"], variant["errors"], variant["deferrals"]) == (4, 0, {"interrupted": 36})
    assert cli("spend", "--json").json["tokens"] == witness.tokens


def test_under_nohup_it_goes_on(cli, witness):
    witness.holds = lambda number: True
    words = ["sweep", cli.cases(20), "--url", witness.url, "--model", "a", "--concurrency", "2"]
    process = cli.spawn(["nohup", sys.executable, "-m", "twoclocks", *words])
    until(lambda: witness.cases == 2)
    process.send_signal(signal.SIGHUP)
    witness.holds = None
    cli.finish(process, 0)
