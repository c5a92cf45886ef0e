"""The servers stay within the bounds of docs/limits.md, under a cap on their address space."""

import json
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection

import pytest

from kit.mcp_wire import HEADERS, SCRAPE, post
from kit.process import eventually, memory_mib
from kit.servers import nginx, served

MIB = 1 << 20
CALLS, MEMORY_MIB = 200, 64
LIMITS = ["--max-calls", CALLS, "--max-memory", f"{MEMORY_MIB}MiB"]
PROXY_BOUND = 32 + MEMORY_MIB + CALLS * 0.5
MCP_BOUND = 256 + MEMORY_MIB + CALLS * 1


@contextmanager
def capped(bound, *command, **options):
    """With no bound, each test would take over 1.5 GB. The allocator reserves 1 GB at once."""
    with served(*command, **options) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (2 << 30, 2 << 30))
        yield server
        peak = memory_mib(server.process, "VmHWM")
        print(f"{peak:.0f} of {bound:.0f} MiB")
        assert peak <= bound


def upload(port, path, body, headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("POST", path, body, headers)
        return connection.getresponse().status
    finally:
        connection.close()


def at_once(call):
    with ThreadPoolExecutor(CALLS) as pool:
        return list(pool.map(lambda _: call(), range(CALLS)))


@pytest.mark.parametrize("chunked", [False, True])
def test_the_proxy_with_clients_that_upload_all_they_may(chunked):
    body = bytes(8 * MIB)
    command = ["proxy", "--upstream", "http://127.0.0.1:9", "--no-gate", "--retries", 1, "--retry-max-wait", "1ms"]
    with capped(PROXY_BOUND, *command, *LIMITS, "--listen") as proxy:
        assert at_once(lambda: upload(proxy.port, "/", iter([body]) if chunked else body, {})) == [502] * CALLS


def test_the_proxy_with_clients_that_read_nothing(tmp_path):
    (tmp_path / "index.html").write_bytes(bytes(20 * MIB))
    with (
        nginx(f"root {tmp_path};") as api,
        capped(PROXY_BOUND, "proxy", "--upstream", api.url, "--timeout", "4s", *LIMITS, "--listen") as proxy,
        ExitStack() as clients,
    ):
        for _ in range(CALLS):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", proxy.port)))
            client.sendall(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n")
        eventually("all are being answered", lambda: proxy.metrics()["in_flight"] == CALLS)
        eventually("all are dropped", lambda: proxy.metrics()["calls"] == 0)


def test_the_mcp_server_with_clients_that_upload_all_they_may():
    # No JSON grows more than this when it is parsed.
    arguments = SCRAPE["params"]["arguments"] | {"padding": [0] * (MIB // 2 - 200)}
    body = json.dumps(SCRAPE | {"params": {"name": "scrape", "arguments": arguments}}, separators=(",", ":"))

    def call():
        with suppress(ConnectionError):
            return upload(server.port, "/mcp", body, HEADERS)

    with capped(MCP_BOUND, "mcp", *LIMITS, "--http") as server:
        statuses = at_once(call)
    assert 200 in statuses and set(statuses) <= {200, 503, None}


def test_the_mcp_server_with_clients_that_read_nothing(tmp_path):
    (tmp_path / "index.html").write_text("A line of a page.\n" * (20 * MIB // 18))
    with (
        nginx(f"root {tmp_path};") as api,
        capped(MCP_BOUND, "mcp", *LIMITS, "--http", env={"ZENROWS_API_BASE": api.url}) as server,
        ExitStack() as clients,
    ):
        for session in range(CALLS):
            clients.enter_context(post(server.port, SCRAPE, session))
        eventually("all are in progress", lambda: server.metrics()["calls"] == CALLS)
        time.sleep(3)
        with post(server.port, SCRAPE) as one_more:
            assert b"503" in one_more.recv(20)
