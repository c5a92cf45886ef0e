"""Real servers judge what each front end sends."""

import json
import os
import re
import socket
import threading
import time
from base64 import b64decode
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from urllib.parse import parse_qsl
from uuid import uuid4

import botocore.auth
import botocore.awsrequest
import botocore.config
import botocore.credentials
import botocore.session
import pytest

from kit.process import PEERS, REDIAL, eventually, free_port, output, running
from kit.scripted import scripted
from kit.servers import nginx, served
from kit.wire import BARE, KINDS, SENDERS, case

SERVERS = ["nginx", "nginx-http2", "node", "uvicorn"]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """nginx reads each request whole, and passes it on to Node to be echoed."""
    folder, node, uvicorn, secure = tmp_path_factory.mktemp("tls"), free_port(), free_port(), free_port()
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    output(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "cert",
        *subject,
        cwd=folder,
    )
    site = f"""
        listen 127.0.0.1:{secure} ssl http2; ssl_certificate {folder}/cert; ssl_certificate_key {folder}/key;
        location / {{
            proxy_pass http://127.0.0.1:{node};
            proxy_set_header x-protocol $server_protocol; proxy_set_header x-host $host;
        }}"""
    echo = ["uvicorn", "echo:app", "--app-dir", PEERS, "--http", "httptools", "--lifespan", "off", "--no-access-log"]
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SSL_CERT_FILE", str(folder / "cert"))
        stack.enter_context(running("node", PEERS / "echo.js", node, port=node))
        stack.enter_context(running(*echo, "--host", "127.0.0.1", "--port", uvicorn, port=uvicorn))
        plain = stack.enter_context(nginx(site)).url
        urls = [plain, f"https://127.0.0.1:{secure}", f"http://127.0.0.1:{node}", f"http://127.0.0.1:{uvicorn}"]
        yield dict(zip(SERVERS, urls, strict=True))


def received(echo):
    """Its headers and its body, with one boundary in place of any."""
    headers, body = dict(echo["headers"]), b64decode(echo["body"]).decode()
    assert len(headers) == len(echo["headers"]), "a header came twice"
    if boundary := headers.get("content-type", "").partition("boundary=")[2]:
        headers["content-type"], body = (it.replace(boundary, "edge") for it in (headers["content-type"], body))
    return headers, body


def content_of(kind, body):
    if kind == "multipart":
        return re.fullmatch(r"--edge\r\n.*?\r\n\r\n(.*)\r\n--edge--(\r\n)?", body, re.DOTALL)[1]
    return {"none": lambda it: it or None, "json": json.loads, "form": lambda it: dict(parse_qsl(it))}.get(kind, str)(
        body
    )


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("sender", SENDERS)
def test_the_server_gets_the_callers_bytes(sender, server, servers, tmp_path):
    table = list(product(KINDS, ["own", "length", "chunks"], ["straight", "refused", "moved"]))
    cases = [case(f"{servers[server]}/{route}/{uuid4()}", kind, framing, tmp_path) for kind, framing, route in table]
    for row, sent, echo in zip(table, cases, SENDERS[sender](cases), strict=True):
        if sender == "rust" and sent.kind == "stream" and row[2] != "straight":
            assert echo == {"refused": 429, "moved": 307}[row[2]], "the library sends a stream once"
            continue
        assert isinstance(echo, dict), (row, echo)
        headers, body = received(echo)
        is_whole = content_of(sent.kind, body) == sent.content and (sender in BARE or body.encode() == sent.body)
        assert is_whole, (row, len(body))
        assert echo["method"] == sent.method, row
        assert server != "nginx-http2" or headers["x-protocol"] == "HTTP/2.0", row


# The headers in which a binding is meant to differ from the bare library. docs/bindings.md has the reasons.
STREAMS_GET_A_LENGTH = {("stream", "content-length"), ("stream", "transfer-encoding")}
NODES_OWN = set(product(KINDS, ["accept-encoding", "accept-language", "connection", "sec-fetch-mode", "user-agent"]))


@pytest.mark.parametrize("sender", BARE)
def test_a_binding_sends_what_the_bare_library_does(sender, servers, tmp_path):
    cases = [case(f"{servers['node']}/straight", kind, "own", tmp_path) for kind in KINDS]
    differences = set()
    for kind, ours, theirs in zip(KINDS, SENDERS[sender](cases), BARE[sender](cases), strict=True):
        (our_headers, our_body), (their_headers, their_body) = received(ours), received(theirs)
        assert (ours["method"], our_body == their_body) == (theirs["method"], True), kind
        differences |= {(kind, name) for name, _ in our_headers.items() ^ their_headers.items()}
    assert differences == STREAMS_GET_A_LENGTH | (NODES_OWN if sender == "node" else set())


def test_a_host_of_the_callers_reaches_a_server_that_offers_http2(servers):
    echo = json.loads(output(REDIAL, "fetch", "--direct", servers["nginx-http2"], "-H", "Host: other.test"))
    assert dict(echo["headers"])["x-host"] == "other.test"


def slow_reader(listener, size):
    """Takes an upload in about four seconds, with a small buffer so that the sender cannot run ahead."""
    connection, _ = listener.accept()
    with connection, connection.makefile("rb") as request:
        while request.readline().strip():
            pass
        for _ in range(400):
            request.read(size // 400)
            time.sleep(0.01)
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\ntaken")


@pytest.mark.parametrize("sender", ["fetch", "proxy"])
def test_an_upload_that_is_still_moving_outlasts_the_header_timeout(sender, tmp_path):
    size, upload, config = 40_000_000, tmp_path / "upload", tmp_path / "redial.toml"
    upload.write_bytes(os.urandom(size))
    config.write_text('[policy.standard]\nheader-timeout = "2s"')
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        threading.Thread(target=slow_reader, args=[listener, size], daemon=True).start()
        url, flags = f"http://127.0.0.1:{listener.getsockname()[1]}", ["--config", config]
        if sender == "proxy":
            url, flags = stack.enter_context(served("proxy", *flags, "--upstream", url, "--listen")).url, []
        assert output(REDIAL, "fetch", "--direct", url, "-d", f"@{upload}", *flags) == "taken"


def test_the_proxy_keeps_a_silent_connection_alive():
    def has_keepalive_timer():
        sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
        return any(it[2] == f"0100007F:{api.server_port:04X}" and it[5].startswith("02:") for it in sockets)

    answering = threading.Event()
    with (
        scripted(lambda _: answering.wait(20)) as api,
        served("proxy", "--upstream", api.url, "--listen") as proxy,
        running(REDIAL, "fetch", "--direct", proxy.url),
    ):
        eventually("the kernel has a keepalive timer for it", has_keepalive_timer, 10)
        answering.set()


def test_botocore_signs_for_the_upstream_when_the_proxy_is_its_http_proxy():
    credentials = botocore.credentials.Credentials("id", "secret")

    def check_signature(exchange):
        stated = exchange.headers["authorization"]
        names = re.search("SignedHeaders=([^,]+)", stated)[1].split(";")
        request = botocore.awsrequest.AWSRequest(
            "POST", api.url, {it: exchange.headers[it] for it in names}, exchange.body
        )
        request.context["timestamp"] = exchange.headers["x-amz-date"]
        signer = botocore.auth.SigV4Auth(credentials, "dynamodb", "test")
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        exchange.answer(200 if stated.endswith(signature) else 403, b'{"TableNames": []}')

    def tables(endpoint, **proxies):
        config = botocore.config.Config(proxies=proxies, retries={"total_max_attempts": 1})
        keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
        client = botocore.session.Session().create_client(
            "dynamodb", "test", endpoint_url=endpoint, config=config, **keys
        )
        return client.list_tables()["ResponseMetadata"]["HTTPHeaders"]["redial-fate"]

    with scripted(check_signature) as api, served("proxy", "--upstream", api.url, "--listen") as proxy:
        assert tables(api.url, http=proxy.url) == "served"
        with pytest.raises(botocore.exceptions.ClientError, match="403"):
            tables(proxy.url)
