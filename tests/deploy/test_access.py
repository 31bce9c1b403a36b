import http.client
import json
import stat

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from twoclocks.ledger.http import basic_header
from twoclocks.replay import FIXED_PATH

GUARDED = [
    *("GET /api/ready", "GET /api/version", "GET /api/admin/settings", "GET /api/docs", "POST /api/health"),
    *("POST /api/flow_runs/filter", "POST /api/block_documents/filter", "GET /docs", "GET /openapi.json"),
    *("GET /ledger/files/control/id", "GET /ledger/folders/sweeps", "PUT /ledger/files/new"),
    f"POST /replay/v1{FIXED_PATH}",
]


def ask(plane, line, secret=None, body=None):
    """The path goes as it is written, with no tidying by the client."""
    connection = http.client.HTTPConnection(plane.url.removeprefix("http://"), timeout=60)
    connection.request(*line.split(), body, {"authorization": basic_header(secret)} if secret else {})
    with connection.getresponse() as response:
        return response.status, response.read()


@pytest.mark.parametrize("secret", [None, "twoclocks:wrong"])
def test_without_the_secret_only_health_and_the_login_page_answer(plane, secret):
    assert {line: ask(plane, line, secret)[0] for line in GUARDED} == dict.fromkeys(GUARDED, 401)
    assert ask(plane, "GET /api/health", secret) == (200, b"true")
    assert httpx.get(f"{plane.url}/v2/login", headers={"accept": "text/html"}, trust_env=False).is_success
    with connect(f"ws{plane.url[4:]}/api/events/out", subprotocols=["prefect"], proxy=None) as socket:
        socket.send(json.dumps({"type": "auth", "token": secret}))
        with pytest.raises(ConnectionClosed):
            while True:
                assert json.loads(socket.recv(60))["type"] == "auth_failure"


def test_the_secret_opens_them_and_only_its_owner_can_read_it(plane):
    assert ask(plane, f"POST /replay/v1{FIXED_PATH}", plane.secret)[0] == 200
    assert stat.S_IMODE(plane.secret_file.stat().st_mode) == 0o600
    assert plane.secret not in plane.log
    assert json.loads(ask(plane, "GET /ui-settings")[1])["api_url"] == "/api"
    server = plane.api("/admin/settings")["server"]
    assert not server["analytics_enabled"] and not server["ui"]["show_promotional_content"]


@pytest.mark.parametrize(
    "path",
    ["/ledger/files/../secret", "/ledger/files/%2e%2e/secret", "/ledger/folders/..", "/v2/../../../secret"],
)
def test_no_path_leaves_the_ledger(plane, path):
    status, body = ask(plane, f"GET {path}", plane.secret)
    assert status >= 400 and plane.secret.encode() not in body


def test_no_stored_file_can_be_overwritten_or_deleted(plane):
    path = "/ledger/files/sweeps/demo/0000000001.parquet"
    before = ask(plane, f"GET {path}", plane.secret)
    assert [ask(plane, f"{verb} {path}", plane.secret, b"x")[0] for verb in ("PUT", "DELETE")] == [412, 405]
    assert ask(plane, f"GET {path}", plane.secret) == before and before[0] == 200


def test_a_worker_with_the_wrong_secret_is_told_so(plane, bare_cli):
    assert (
        "refuses the secret" in bare_cli("worker", plane.url, env={"TWOCLOCKS_SECRET": "a:b"}, status=2).err
    )
