"""A real S3 server on loopback: SeaweedFS, found on PATH or in TWOCLOCKS_TEST_WEED."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from dataclasses import dataclass

import httpx
import pytest

from fleet import until
from ports import reserved_port

KEY, SECRET = "test-access-key", "test-secret-key-0123456789"


@dataclass
class Bucket:
    """`address` is a fresh ledger. `env` lets a process use it."""

    address: str
    endpoint: str

    @property
    def options(self):
        return {
            "endpoint": self.endpoint,
            "access_key_id": KEY,
            "secret_access_key": SECRET,
            "region": "us-east-1",
        }

    @property
    def env(self):
        return {f"AWS_{name.upper()}": value for name, value in self.options.items()}


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory, request):
    weed = os.environ.get("TWOCLOCKS_TEST_WEED") or shutil.which("weed")
    if not weed:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs SeaweedFS: put `weed` on PATH")
    folder = tmp_path_factory.mktemp("s3")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    reserved = contextlib.ExitStack()
    request.addfinalizer(reserved.close)
    ports = {name: reserved.enter_context(reserved_port()) for name in names}
    command = [
        weed,
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        "-s3.config=s3.json",
    ]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=50",
        "-s3.port.iceberg=0",
    ]
    command += [
        "-master.raftHashicorp",
        "-volume.minFreeSpace=1MiB",
        *(f"-{n}={port}" for n, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def can_write():
        assert process.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(httpx.TransportError), httpx.Client(trust_env=False) as client:
            filer = f"http://127.0.0.1:{ports['filer.port']}"
            made = client.put(f"{filer}/buckets/ledgers/ready", content=b"x" * 4096)
            return made.is_success and client.get(f"{endpoint}/status").is_success

    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        # The first write makes a volume, and a master that has one takes no more until it is 15 s old.
        until(can_write)
        until(can_write)
        yield endpoint
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def s3(s3_server):
    return Bucket(f"s3://ledgers/{uuid.uuid4().hex}", s3_server)
