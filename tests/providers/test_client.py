"""The client against real sockets, all of them opened by these tests on loopback."""

import asyncio
import contextlib
import gzip
import json
import os
import re
import socket
import ssl
import tracemalloc
import zlib
from urllib.parse import quote

import pytest
import trustme

from twoclocks.providers.client import MAX_REPLY_BYTES, Client
from twoclocks.providers.config import Endpoint
from twoclocks.providers.dialects import chat_request, rerank_request
from twoclocks.providers.exchange import ReplyKind

KEY = "sk-test-A1b2/C3d4+E5f6G7h8I9j0KLMN"
OPEN_ENDED = b"HTTP/1.1 200 OK\r\nconnection: close\r\n"


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


def http(body, status=200, headers=""):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"HTTP/1.1 {status} X\r\n{headers}content-length: {len(data)}\r\n\r\n".encode() + data


def chat(text="8", **fields):
    return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], **fields}


@contextlib.asynccontextmanager
async def server(respond, tls=None):
    """`respond` is bytes, or a coroutine function of the two streams. Gives the port and the requests."""
    seen = []

    async def connection(reader, writer):
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"content-length: (\d+)", head.lower())
                seen.append(head + (await reader.readexactly(int(length[1]) if length else 0)).decode())
                if not isinstance(respond, bytes):
                    return await respond(reader, writer)
                writer.write(respond)

    listener = await asyncio.start_server(connection, "127.0.0.1", 0, ssl=tls, backlog=512)
    with contextlib.closing(listener):
        yield listener.sockets[0].getsockname()[1], seen


async def ask(url, timeout_s=20, request=None, **settings):
    endpoint = Endpoint(url=url, **settings)
    request = request or chat_request(endpoint, "m", [{"role": "user", "content": "Hi"}], {})
    async with contextlib.aclosing(Client()) as client:
        return await client.send(endpoint, request, timeout_s)


def call(respond, url="http://127.0.0.1:{}/v1", tls=None, **settings):
    async def run():
        async with server(respond, tls) as (port, seen):
            return await ask(url.format(port), **settings), seen

    return asyncio.run(run())


def test_an_answer_and_its_measurements():
    reply, (sent,) = call(http(chat(), headers="content-type: application/json\r\n"), api_key=KEY)
    assert (reply.kind, reply.text, reply.status, reply.content_type) == (
        ReplyKind.ANSWER,
        "8",
        200,
        "application/json",
    )
    assert 0 < reply.first_byte_s <= reply.latency_s
    assert sent.startswith("POST /v1/chat/completions ")
    assert f"Bearer {KEY}" in sent


def test_anthropic_has_its_own_headers():
    _, (sent,) = call(http(chat()), api="anthropic", api_key=KEY)
    assert sent.startswith("POST /v1/messages ")
    assert f"x-api-key: {KEY}" in sent
    assert "anthropic-version" in sent
    assert "Bearer" not in sent


def test_a_drip_ends_at_the_deadline():
    async def drip(_, writer):
        writer.write(OPEN_ENDED + b"\r\n")
        while True:
            writer.write(b" ")
            await writer.drain()
            await asyncio.sleep(0.01)

    reply, seen = call(drip, timeout_s=1)
    assert (reply.kind, reply.may_have_run, len(seen)) == (ReplyKind.TIMEOUT, True, 1)
    assert "--timeout" in reply.message


@pytest.mark.parametrize("packed", [False, True])
def test_a_gigabyte_is_dropped_at_the_limit(packed):
    packer, block = zlib.compressobj(wbits=31), b" " * 2**20
    if packed:
        first, block = (packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))

    async def flood(_, writer):
        writer.write(OPEN_ENDED + (b"content-encoding: gzip\r\n\r\n" + first if packed else b"\r\n"))
        for _ in range(1024):
            writer.write(block)
            await writer.drain()

    tracemalloc.start()
    reply, _ = call(flood)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (reply.kind, reply.may_have_run) == (ReplyKind.SERVER_ERROR, True)
    assert "larger than 16 MiB" in reply.message
    assert peak < 6 * MAX_REPLY_BYTES


def test_a_compressed_answer_is_read():
    packed = gzip.compress(json.dumps(chat()).encode())
    assert call(http(packed, headers="content-encoding: gzip\r\n"))[0].text == "8"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"SSH-2.0-server\r\n\r\n",
        http(chat())[:-5],
        http(b"not gzip", headers="content-encoding: gzip\r\n"),
        http(
            gzip.compress(gzip.compress(json.dumps(chat()).encode())), 200, "content-encoding: gzip, gzip\r\n"
        ),
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n",
    ],
)
def test_a_broken_reply_is_not_sent_again(data):
    async def once(_, writer):
        writer.write(data)

    reply, seen = call(once)
    assert (reply.kind, reply.may_have_run, len(seen)) == (ReplyKind.SERVER_ERROR, True, 1)


@pytest.mark.parametrize("idle", [True, False])
def test_a_kept_connection_that_the_server_closes(idle):
    """Closed while idle, it is replaced. Closed under a call, that call fails and is not sent again."""
    arrived = []

    async def answer_once(reader, writer):
        writer.write(http(chat()))
        if not idle:
            arrived.append(await reader.read(1))

    async def run():
        async with server(answer_once) as (port, seen), contextlib.aclosing(Client()) as client:
            endpoint = Endpoint(url=f"http://127.0.0.1:{port}")
            await client.send(endpoint, chat_request(endpoint, "m", [], {}), 20)
            await asyncio.sleep(0.05 if idle else 0)
            return await client.send(endpoint, chat_request(endpoint, "m", [], {}), 20), len(seen)

    reply, connections = asyncio.run(run())
    assert (reply.kind, connections) == ((ReplyKind.ANSWER, 2) if idle else (ReplyKind.SERVER_ERROR, 1))
    assert reply.may_have_run


def test_the_client_has_no_connection_limit():
    async def run():
        everyone = asyncio.Barrier(110)

        async def together(_, writer):
            await everyone.wait()
            writer.write(http(chat()))

        async with server(together) as (port, _), contextlib.aclosing(Client()) as client:
            url = f"http://127.0.0.1:{port}"
            return await asyncio.gather(*(client.post(url, {}, 20, {}) for _ in range(110)))

    assert {reply.text for reply in asyncio.run(run())} == {"8"}


def test_a_redirect_is_not_followed():
    reply, seen = call(http(b"", 307, "location: /elsewhere\r\n"), api_key=KEY)
    assert (reply.kind, reply.may_have_run, len(seen)) == (ReplyKind.MISCONFIGURED, False, 1)
    assert "/elsewhere" in reply.message


def test_a_closed_port_never_ran():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        reply = asyncio.run(ask(f"http://127.0.0.1:{unused.getsockname()[1]}", timeout_s=2))
    assert (reply.kind, reply.may_have_run) == (ReplyKind.SERVER_ERROR, False)
    assert "server is running" in reply.message


def test_a_handshake_that_hangs_never_ran():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        reply = asyncio.run(ask(f"https://127.0.0.1:{silent.getsockname()[1]}", timeout_s=1))
    assert (reply.kind, reply.may_have_run) == (ReplyKind.SERVER_ERROR, False)


@pytest.mark.parametrize(
    "echo",
    [KEY, KEY.replace("/", "\\/"), quote(KEY, safe=""), KEY.replace("-", "\\u002d"), "sk-test-****KLMN"],
)
def test_the_key_is_in_no_part_of_a_reply(echo):
    refused, _ = call(
        http({"error": {"message": f"Bad key {echo}. Try ...KLMN or {KEY[:20]}"}}, 401), api_key=KEY
    )
    answered, _ = call(http(chat(f"<think>{echo}</think>It is {echo}", model=echo)), api_key=KEY)
    assert answered.text == "It is [key]"
    assert not re.search("A1b2|KLMN", repr(refused) + repr(answered))


@pytest.mark.parametrize("key", ["none", "x", "EMPTY", "1234", "lm-studio", "sk-no-key-required"])
def test_a_placeholder_key_never_alters_an_answer(key):
    text = "none of x is EMPTY in lm-studio: 1234 is **required**..."
    assert call(http(chat(text)), api_key=key)[0].text == text


@pytest.mark.parametrize(
    ("status", "message", "remedy"),
    [
        (401, "No.", "environment variable MY_KEY"),
        (404, "Not Found", "/v1."),
        (404, "The model `m` does not exist.", "model name 'm'"),
        (400, "Unsupported parameter: 'max_tokens'.", "The call is made again"),
        (413, "Request too large: Limit 1000, Requested 1030", "Lower max_tokens"),
        (
            400,
            "The maximum context length is 512 tokens; you asked 1024 in the completion",
            "Lower max_tokens",
        ),
    ],
)
def test_a_configuration_fault_names_its_remedy(monkeypatch, status, message, remedy):
    monkeypatch.setenv("MY_KEY", KEY)
    reply, _ = call(
        http({"error": {"message": message}}, status), "http://127.0.0.1:{}", api_key_env="MY_KEY"
    )
    assert reply.kind is ReplyKind.MISCONFIGURED
    assert remedy in reply.message


def test_one_long_case_is_no_configuration_fault():
    assert (
        call(http({"error": "Request too large: Limit 8000, Requested 9000"}, 413))[0].kind
        is ReplyKind.REJECTED
    )


def test_an_unset_key_sends_nothing():
    reply, seen = call(http(chat()), api_key_env="TWOCLOCKS_UNSET_KEY")
    assert (reply.kind, reply.may_have_run, seen) == (ReplyKind.MISCONFIGURED, False, [])


@pytest.mark.parametrize(("index", "kind"), [(1, ReplyKind.ANSWER), (2, ReplyKind.SERVER_ERROR)])
def test_a_ranking_must_be_of_the_documents_sent(index, kind):
    request = rerank_request("m", "q", ["a", "b"], "texts", {})
    assert (
        call(http([{"index": 0, "score": 0}, {"index": index, "score": 1}]), request=request)[0].kind is kind
    )


@pytest.mark.parametrize(
    ("words", "tokens", "kind"),
    [(1500, 2100, ReplyKind.ANSWER), (5000, 3000, ReplyKind.REJECTED), (1500, 2050, ReplyKind.REJECTED)],
)
def test_a_prompt_that_ollama_cut_is_not_scored(words, tokens, kind):
    request = chat_request(Endpoint(provider="ollama"), "m", [{"role": "user", "content": "a " * words}], {})
    assert (
        call(http(chat(usage={"prompt_tokens": tokens})), request=request, provider="ollama")[0].kind is kind
    )


@pytest.fixture
def private_ca(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "model.invalid").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tls, str(tmp_path / "ca.pem")


def test_tls_with_a_private_authority(private_ca, monkeypatch):
    (tls, pem), url = private_ca, "https://127.0.0.1:{}/v1"
    for trusted in ("", pem + ".missing"):
        monkeypatch.setenv("SSL_CERT_FILE", trusted)
        reply, seen = call(http(chat()), url, tls)
        assert (reply.kind, reply.may_have_run, seen) == (ReplyKind.MISCONFIGURED, False, [])
        assert "SSL_CERT_FILE" in reply.message
    monkeypatch.setenv("SSL_CERT_FILE", pem)
    assert call(http(chat()), url, tls)[0].text == "8"


def through_proxy(monkeypatch, respond, url):
    async def run():
        async with server(respond) as (port, seen):
            for name in ("HTTP_PROXY", "HTTPS_PROXY"):
                monkeypatch.setenv(name, f"http://me:hunter2@127.0.0.1:{port}")
            return await ask(url, api_key=KEY), seen

    return asyncio.run(run())


def test_a_plain_proxy(monkeypatch):
    reply, (sent,) = through_proxy(monkeypatch, http(chat()), "http://model.invalid/v1")
    assert reply.text == "8"
    assert sent.startswith("POST http://model.invalid/v1/chat/completions ")


def test_a_tunnel_hides_the_key_from_the_proxy(private_ca, monkeypatch):
    async def tunnel(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(private_ca[0])
        assert b"proxy-authorization" not in (await reader.readuntil(b"1024}")).lower()
        writer.write(http(chat()))

    monkeypatch.setenv("SSL_CERT_FILE", private_ca[1])
    reply, (sent,) = through_proxy(monkeypatch, tunnel, "https://model.invalid/v1")
    assert reply.text == "8"
    assert sent.startswith("CONNECT model.invalid:443 ")
    assert KEY not in sent


def test_a_proxys_refusal_does_not_show_its_login(monkeypatch):
    reply, _ = through_proxy(monkeypatch, http(b"", 407), "https://model.invalid/v1")
    assert (reply.kind, reply.may_have_run) == (ReplyKind.MISCONFIGURED, False)
    assert "HTTPS_PROXY" in reply.message
    assert "hunter2" not in reply.message


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("localhost", "", True),
        ("127.0.0.1", "", True),
        ("model.invalid", "[::1],fd00::/8", False),
        ("model.invalid", "*", True),
        ("a.model.invalid", "other.invalid, .MODEL.invalid", True),
        ("amodel.invalid", "model.invalid", False),
        ("model.invalid", "model.invalid:{}", True),
        ("model.invalid", "model.invalid:1", False),
    ],
)
def test_which_hosts_skip_the_proxy(monkeypatch, host, no_proxy, direct):
    """Every name resolves to one server, which sees a whole URL only when it is asked as a proxy."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))

    async def run():
        async with server(http(chat())) as (port, seen):
            monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{port}")
            monkeypatch.setenv("NO_PROXY", no_proxy.format(port))
            await ask(f"http://{host}:{port}/v1")
            return seen

    (sent,) = asyncio.run(run())
    assert sent.startswith("POST /v1/" if direct else "POST http://")


@pytest.mark.parametrize("proxy", ["socks5://me:hunter2@proxy.invalid", "http://me:hunter2/@proxy.invalid"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_login(monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy)
    reply = asyncio.run(ask("http://model.invalid/v1"))
    assert (reply.kind, reply.may_have_run) == (ReplyKind.MISCONFIGURED, False)
    assert "ALL_PROXY" in reply.message
    assert "hunter2" not in reply.message


def test_no_cookie_is_sent_back():
    async def run():
        respond = http(chat(), headers="set-cookie: visit=1\r\n")
        async with server(respond) as (port, seen), contextlib.aclosing(Client()) as client:
            for _ in range(2):
                await client.post(f"http://localhost:{port}", {}, 20, {})
            return seen

    assert ["visit" in sent for sent in asyncio.run(run())] == [False, False]


def test_a_long_header_and_a_repeated_one_lose_nothing():
    headers = f"set-cookie: {'x' * 8000}\r\nretry-after: 7\r\nretry-after: 7\r\n"
    reply, _ = call(http({"error": {"message": "slow down"}}, 429, headers))
    assert (reply.kind, reply.wait_s) == (ReplyKind.THROTTLED, 7)
