"""What the gateway adds to a call: `python benchmarks/overhead.py`.

One command makes 1,000 calls, in turn through the gateway and straight to the endpoint, and prints both medians.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

CALLS = 500


def app(direct_url: str) -> None:
    urls = [urlsplit(os.environ["OPENAI_BASE_URL"]), urlsplit(direct_url)]
    connections, times = [http.client.HTTPConnection(url.netloc) for url in urls], ([], [])
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    for number in range(CALLS):
        turns = [
            {"role": "system", "content": "Be brief. " * 200},
            {"role": "user", "content": f"Say {number}."},
        ]
        for url, connection, taken in zip(urls, connections, times, strict=True):
            body, began = json.dumps({"model": "m", "messages": turns}).encode(), time.perf_counter()
            connection.request("POST", f"{url.path}/chat/completions", body, headers)
            assert json.load(connection.getresponse())["choices"]
            taken.append(1000 * (time.perf_counter() - began))
    through, direct = map(statistics.median, times)
    print(f"{through - direct:.1f} ms added: {through:.1f} ms through the gateway, {direct:.1f} ms direct")


def main() -> None:
    import twoclocks
    from harnesses import TWOCLOCKS, endpoint

    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    with tempfile.TemporaryDirectory() as work, endpoint(8912) as served:
        Path(work, "cases.csv").write_text("input,expected\nx,x\n")
        variants = {"app": {"command": [sys.executable, __file__, served.url], "version": "1"}}
        Path(work, "s.yaml").write_text(
            json.dumps({"cases": "cases.csv", "endpoint": served.url, "variants": variants})
        )
        subprocess.run(
            [*TWOCLOCKS, "sweep", "s.yaml", "--ledger", "ledger"], cwd=work, check=True, capture_output=True
        )
        print(twoclocks.read_units("s", ledger=Path(work, "ledger"))["output"].iloc[0])


if __name__ == "__main__":
    app(sys.argv[1]) if sys.argv[1:] else main()
