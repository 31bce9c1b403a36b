"""One contract for the folder, the control plane's service and S3."""

import asyncio
import contextlib
import errno
import http.client
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from notes import NOTES, Note
from twoclocks.clock import Clock
from twoclocks.errors import BadInput, LedgerDamaged, LedgerError, StoreUnavailable
from twoclocks.ledger import deletion
from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.files import LogFiles
from twoclocks.ledger.http import basic_header
from twoclocks.ledger.log import Log, LogState
from twoclocks.ledger.service import ledger_app
from twoclocks.ledger.store import open_store
from twoclocks.ledger.sweeps import sweep_files
from twoclocks.replay import serving
from twoclocks.sweep.delete import delete_sweeps, removing_store

SECRET = "twoclocks:a-secret"


@pytest.fixture
def service(tmp_path):
    class Service:
        def app(self):
            return Starlette(routes=[Mount("/ledger", ledger_app(open_store(tmp_path / "root"), SECRET))])

    with serving(Service()) as url:
        yield url.removesuffix("/v1")


@pytest.fixture(params=["folder", "http", pytest.param("s3", marks=pytest.mark.servers)])
def store(request, tmp_path):
    if request.param == "folder":
        return open_store(tmp_path / "ledger")
    if request.param == "http":
        return open_store(request.getfixturevalue("service"), {"secret": SECRET})
    bucket = request.getfixturevalue("s3")
    return open_store(bucket.address, bucket.options)


def test_a_file_is_created_once_and_never_replaced(store):
    assert store.get("sweeps/é/1.parquet") is None
    assert store.create("sweeps/é/1.parquet", b"first")
    assert not store.create("sweeps/é/1.parquet", b"second")
    assert store.get("sweeps/é/1.parquet") == b"first"


def test_a_blob_is_stored_once_and_a_copy_belongs_to_its_own_sweep(store):
    one, other = (Blobs(LogFiles(store, f"sweeps/{name}", NOTES)) for name in "ab")
    name = one.put(b"\xff content")
    assert Blobs(LogFiles(store, "sweeps/a", NOTES)).put(b"\xff content") == name
    assert store.list("sweeps/a/_blobs") == {name: 9}
    with pytest.raises(LedgerDamaged, match="missing"):
        other.get(name)
    other.put(one.get(name))
    assert (other.get(name), other.hashes()) == (b"\xff content", {name})
    store.create(f"sweeps/a/_blobs/{'0' * 64}", b"altered")
    with pytest.raises(LedgerDamaged, match="damaged"):
        one.get("0" * 64)


def test_a_listing_gives_sizes_and_subfolders(store):
    assert store.list("sweeps") == {}
    for path in ("sweeps/a/1", "sweeps/a/_checkpoints/2", "sweeps/é/1"):
        store.create(path, b"abc")
    assert store.list("sweeps") == {"a/": 0, "é/": 0}
    assert store.list("sweeps/a") == {"1": 3, "_checkpoints/": 0}


def test_exactly_one_of_many_racing_writers_wins(store):
    with ThreadPoolExecutor(8) as pool:
        for number in range(2):
            path, offers = f"race/{number}", [bytes([writer]) * 50_000 for writer in range(4)]
            won = list(pool.map(store.create, [path] * 4, offers))
            assert won.count(True) == 1
            assert store.get(path) == offers[won.index(True)]


def test_writers_that_share_a_log_lose_nothing(store):
    files = LogFiles(store, "log", NOTES)

    async def write(values):
        log = await Log(files, LogState(), Clock()).open()
        for value in values:
            await log.append(Note(whole=value))

    async def main():
        await asyncio.gather(*(write(range(start, 30, 3)) for start in range(3)))

    asyncio.run(main())
    assert sorted(row["whole"] for row in files.rows()) == list(range(30))


def raw(url, method, path, secret=SECRET, **headers):
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        body = b"x" if method == "PUT" and not headers else None
        connection.request(method, path, body, {"authorization": basic_header(secret), **headers})
        return connection.getresponse().status


@pytest.mark.parametrize(
    "path", ["../outside", "a/../../outside", "%2e%2e/outside", "/outside", "a%00b", "a\\b"]
)
def test_no_path_leaves_the_ledgers_root(service, tmp_path, path):
    (tmp_path / "outside").write_text("private")
    for method, kind in (("GET", "files"), ("PUT", "files"), ("GET", "folders")):
        assert raw(service, method, f"/ledger/{kind}/{path}") == 400
    assert os.listdir(tmp_path) == ["outside"]


def test_the_service_needs_the_secret_and_cannot_delete(service):
    assert raw(service, "PUT", "/ledger/files/a", "twoclocks:wrong") == 401
    assert raw(service, "PUT", "/ledger/files/a") == 201
    assert raw(service, "GET", "/ledger/files/a", "") == 401
    assert raw(service, "DELETE", "/ledger/files/a") == 405
    assert raw(service, "PUT", "/ledger/files/b", **{"content-length": str(2**31)}) == 413
    with pytest.raises(LedgerError, match="TWOCLOCKS_SECRET"):
        open_store(service, {"secret": "wrong"}).get("a")


@contextlib.contextmanager
def answering(status, body=b""):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response(status)
            self.send_header("etag", '"1"')
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def s3_at(endpoint):
    return open_store("s3://b/p", {"endpoint": endpoint, "access_key_id": "a", "secret_access_key": "b"})


def test_a_sleeping_tunnels_404_is_an_outage_not_an_absent_file():
    with answering(404) as url, pytest.raises(StoreUnavailable):
        open_store(url, {"secret": SECRET}).get("sweeps/a/1")


def test_a_bucket_that_overwrites_is_refused():
    with answering(200) as url, pytest.raises(LedgerError, match="If-None-Match"):
        s3_at(url).create("sweeps/a/1", b"x")


def test_s3_tells_an_outage_from_a_refusal():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StoreUnavailable):
            s3_at(f"http://127.0.0.1:{closed.getsockname()[1]}").get("a")
    with answering(503) as url, pytest.raises(StoreUnavailable):
        s3_at(url).get("a")
    with answering(403) as url, pytest.raises(LedgerError, match="Check the bucket"):
        s3_at(url).list("a")


@pytest.mark.parametrize(
    ("status", "code", "exit_status", "named"),
    [
        (301, "PermanentRedirect", 2, "AWS_REGION"),
        (400, "AuthorizationHeaderMalformed: the region 'us-east-1' is wrong", 2, "AWS_REGION"),
        (400, "RequestTimeout", 75, "cannot be reached"),
        (501, "NotImplemented", 2, "no conditional put"),
        (400, "NotImplemented", 2, "no conditional put"),
    ],
)
def test_s3_names_the_cause(status, code, exit_status, named):
    with (
        answering(status, f"<Error><Code>{code}</Code></Error>".encode()) as url,
        pytest.raises(LedgerError, match=named) as failure,
    ):
        s3_at(url).create("sweeps/a/1", b"x")
    assert failure.value.exit_status == exit_status


def test_a_folder_without_hard_links_names_the_cause(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(LedgerError, match="no hard links") as failure:
        open_store(tmp_path / "fat").create("a", b"x")
    assert (failure.value.exit_status, os.listdir(tmp_path / "fat")) == (2, [])


def test_s3_without_keys_is_refused_before_any_request(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with pytest.raises(BadInput, match="AWS_ACCESS_KEY_ID"):
        open_store("s3://bucket/prefix")


@pytest.mark.parametrize("address", ["s3:/bucket", "S3://bucket", "http:/host", "gs://bucket"])
def test_a_mistyped_address_never_becomes_a_local_folder(address):
    with pytest.raises(BadInput, match="A ledger is a folder"):
        open_store(address)


def test_a_sweep_is_deleted_from_a_folder_or_a_bucket_but_not_through_the_service(store, monkeypatch):
    monkeypatch.setattr(deletion, "NOTICE_S", 0)
    for path in ("a/0000000001.parquet", "a/_checkpoints/1", "a/_blobs/1", "ab/0000000001.parquet"):
        store.create(f"sweeps/{path}", b"x")
    if store.address.startswith("http"):
        with pytest.raises(BadInput, match="Run this command on the machine of"):
            removing_store(store)
        return
    asyncio.run(delete_sweeps(removing_store(store), ["a"]))
    assert [sweep_files(store, name).exists() for name in ("a", "ab")] == [False, True]
    assert store.get("sweeps/a/_blobs/1") is None
    assert store.create("sweeps/a/0000000001.parquet", b"y")
