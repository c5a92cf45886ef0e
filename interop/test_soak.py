"""Random refusals, resets and cancels leave nothing behind. SOAK_SECONDS sets the length."""

import asyncio
import gc
import os
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest
import redial_http

from kit.mcp_wire import CANCEL, SCRAPE, post
from kit.process import eventually, memory_mib, open_files
from kit.scripted import scripted
from kit.servers import busy_api, served

SECONDS = float(os.environ.get("SOAK_SECONDS", "8"))
WORKERS = 64


def through_proxy(port, _session):
    connection = socket.create_connection(("127.0.0.1", port))
    method = random.choice(["GET", "POST"])
    connection.sendall(f"{method} / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: 0\r\n\r\n".encode())
    return connection


def through_team(port, _session):
    """Keys repeat, so that calls are joined and replayed as well as recorded."""
    connection = socket.create_connection(("127.0.0.1", port))
    key = random.choice(["", f"idempotency-key: {random.randrange(500)}\r\n"])
    head = f"POST /{random.choice(['one', 'two', 'none'])}/ HTTP/1.1\r\nhost: a\r\nconnection: close\r\n{key}"
    connection.sendall(f"{head}content-length: 0\r\n\r\n".encode())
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


def command_for(call, api, folder):
    if call is through_mcp:
        return ["mcp", "--http"]
    if call is through_proxy:
        return ["proxy", "--upstream", api.url, "--listen"]
    apis = (
        f'[api.one]\nupstream = "{api.url}/1"\nrate = "2000/s"\n[api.two]\nupstream = "{api.url}/2"\npolicy = "openai"'
    )
    (folder / "redial.toml").write_text(apis)
    # A keyed call outlives its client, so one that hangs must be ended by the timeout.
    replay = ["--replay", folder / "answers", "--replay-age", "2s", "--timeout", "3s"]
    return ["proxy", "--config", folder / "redial.toml", *replay, "--listen"]


def total(server, metric):
    return sum(count for name, count in server.metrics().items() if name.split("{")[0] == metric)


@pytest.mark.parametrize("call", [through_proxy, through_team, through_mcp])
def test_soak(call, tmp_path):
    with busy_api("chaos") as api:
        command = command_for(call, api, tmp_path)
        with served(*command, env={"ZENROWS_API_BASE": api.url, "ZENROWS_FETCH_RETRIES": "2"}) as server:
            files = open_files(server.process)
            load(server.port, call, SECONDS / 4)
            warm = memory_mib(server.process)
            load(server.port, call, SECONDS * 3 / 4)
            left = ["calls", "in_flight", "queue_length", "gates"]
            eventually("nothing is in progress", lambda: not any(total(server, metric) for metric in left))

            reported = total(server, "attempts_total")
            received, memory = len(api.hits()), memory_mib(server.process)
            print(f"{received} requests, {reported:.0f} attempts, {warm:.1f} MiB warm, {memory:.1f} MiB at the end")
            # An attempt that is cancelled just before its bytes leave is reported as maybe served.
            assert received <= reported <= received * 1.005
            assert memory < warm + 5

            api.process.kill()
            eventually("the pooled connections are closed", lambda: open_files(server.process) <= files + 1)


def test_soak_of_the_python_transport():
    async def work(client, url, deadline):
        while time.monotonic() < deadline:
            with suppress(httpx.HTTPError, TimeoutError):
                async with (
                    asyncio.timeout(random.choice([0.05, 0.3, 2])),
                    client.stream(random.choice(["GET", "POST"]), url) as response,
                ):
                    if random.random() < 0.8:
                        await response.aread()

    async def load(url, seconds):
        async with httpx.AsyncClient(transport=redial_http.AsyncTransport(concurrency=WORKERS)) as client:
            await asyncio.gather(*(work(client, url, time.monotonic() + seconds) for _ in range(WORKERS)))

    async def all_at_once(url):
        async with httpx.AsyncClient(transport=redial_http.AsyncTransport(concurrency=WORKERS)) as client:
            async with asyncio.timeout(30):
                await asyncio.gather(*(client.get(url) for _ in range(WORKERS)))

    me, everyone = SimpleNamespace(pid=os.getpid()), threading.Barrier(WORKERS)
    with scripted(lambda it: (everyone.wait(20), it.answer())) as meeting:
        asyncio.run(all_at_once(meeting.url))
        files = open_files(me)
        with busy_api("chaos") as api:
            asyncio.run(load(api.url, SECONDS / 4))
            warm = memory_mib(me)
            asyncio.run(load(api.url, SECONDS * 3 / 4))
            print(f"{warm:.1f} MiB warm, {memory_mib(me):.1f} MiB at the end")
            assert memory_mib(me) < warm + 5
        # The tracebacks of cancelled calls keep their event loop, and its sockets, until they are collected.
        gc.collect()
        eventually("the pooled connections are closed", lambda: open_files(me) <= files + 2)
        # This server answers only when every slot is in use, so none has been lost.
        asyncio.run(all_at_once(meeting.url))
