"""Random refusals, resets and cancels leave nothing behind. SOAK_SECONDS sets the length."""

import os
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from kit.mcp_wire import CANCEL, SCRAPE, post
from kit.process import eventually, memory_mib, open_files
from kit.servers import busy_api, served

SECONDS = float(os.environ.get("SOAK_SECONDS", "8"))
WORKERS = 64


def through_proxy(port, _session):
    connection = socket.create_connection(("127.0.0.1", port))
    method = random.choice(["GET", "POST"])
    connection.sendall(f"{method} / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: 0\r\n\r\n".encode())
    return connection


def through_mcp(port, session):
    return post(port, SCRAPE, session)


def load(port, call, seconds):
    def work(_):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            session = random.random()
            with call(port, session) as connection, suppress(ConnectionResetError):
                connection.settimeout(random.choice([0.05, 0.3, 2]))
                try:
                    while connection.recv(65536):
                        pass
                except TimeoutError:
                    if call is through_mcp and session < 0.5:
                        with post(port, CANCEL, session) as cancel:
                            cancel.recv(1000)

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(work, range(WORKERS)))


@pytest.mark.parametrize("call", [through_proxy, through_mcp])
def test_soak(call):
    with busy_api("chaos") as api:
        command = ["proxy", "--upstream", api.url, "--listen"] if call is through_proxy else ["mcp", "--http"]
        with served(*command, env={"ZENROWS_API_BASE": api.url, "ZENROWS_FETCH_RETRIES": "2"}) as server:
            files = open_files(server.process)
            load(server.port, call, SECONDS / 4)
            warm = memory_mib(server.process)
            load(server.port, call, SECONDS * 3 / 4)
            left = ["calls", "in_flight", "queue_length", "gates"]
            eventually("nothing is in progress", lambda: not any(map(server.metrics().get, left)))

            reported = sum(count for name, count in server.metrics().items() if name.startswith("attempts_total"))
            received, memory = len(api.hits()), memory_mib(server.process)
            print(f"{received} requests, {reported:.0f} attempts, {warm:.1f} MiB warm, {memory:.1f} MiB at the end")
            # An attempt that is cancelled just before its bytes leave is reported as maybe served.
            assert received <= reported <= received * 1.005
            assert memory < warm + 5

            api.process.kill()
            eventually("the pooled connections are closed", lambda: open_files(server.process) <= files + 1)
