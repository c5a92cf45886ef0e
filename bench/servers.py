"""The hosted MCP server and the proxy."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from kit.mcp_wire import HEADERS, SCRAPE, post
from kit.process import (
    PEERS,
    REDIAL,
    cpu_seconds,
    eventually,
    free_port,
    listens,
    memory_mib,
    open_files,
    output,
    running,
)
from kit.servers import Server, busy_api, nginx, served
from measure import comparison, each, in_turns, table, wrk


@contextmanager
def mcp_server(name: str, api: str) -> Iterator[Server]:
    command, port = [REDIAL, "mcp", "--http"] if name == "redial" else ["node", PEERS / "mcp-server.js"], free_port()
    with running(*command, port, env={"ZENROWS_API_BASE": api}, stderr=subprocess.DEVNULL) as process:
        while not listens(port):
            time.sleep(0.0005)
        yield Server(process, port)


def mcp(folder: Path) -> str:
    (folder / "index.html").write_text('A line of a page, with a "quoted" word.\n' * 1250)
    headers = "".join(f'wrk.headers["{name}"] = "{value}"\n' for name, value in HEADERS.items())
    (folder / "call.lua").write_text(f'wrk.method = "POST"\nwrk.body = [[{json.dumps(SCRAPE)}]]\n{headers}')

    def cpu_ms(name: str) -> float:
        with nginx(f"root {folder};") as api, mcp_server(name, api.url) as server:
            wrk(f"{server.url}/mcp", 32, 3, "-s", folder / "call.lua")
            warm = cpu_seconds(server.process)
            calls = wrk(f"{server.url}/mcp", 32, 4, "-s", folder / "call.lua")
            return (cpu_seconds(server.process) - warm) * 1000 / calls

    def start_ms(name: str) -> float:
        start = time.monotonic()
        with (
            mcp_server(name, "http://127.0.0.1:9") as server,
            post(server.port, {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}) as call,
        ):
            call.recv(1)
            return (time.monotonic() - start) * 1000

    def waiting_mib(name: str) -> float:
        with busy_api("hang") as api, mcp_server(name, api.url) as server:
            idle = open_files(api.process)
            with ExitStack() as calls:
                for session in range(1000):
                    calls.enter_context(post(server.port, SCRAPE, session))
                eventually("all are waiting", lambda: len(api.hits()) == 1000)
                memory = memory_mib(server.process)
            if name == "redial":
                eventually("every upstream request is released", lambda: open_files(api.process) == idle)
            return memory

    measures = [
        ("CPU ms a call", cpu_ms, 3, 0.15),
        ("Start-up ms", start_ms, 9, 0.1),
        ("MiB with 1,000 calls waiting", waiting_mib, 3, 0.25),
    ]
    rows = [
        (what, in_turns(partial(measure, "redial"), partial(measure, "peer"), rounds), f"at most {target}")
        for what, measure, rounds, target in measures
    ]
    return comparison("TypeScript SDK", rows)


def proxy(folder: Path) -> str:
    for name, length in [("1 KB", 1000), ("50 KB", 50_000), ("1 GB", 10**9)]:
        with (folder / name.replace(" ", "")).open("wb") as file:
            file.truncate(length)

    with nginx(f"root {folder};") as api, served("proxy", "--upstream", api.url, "--listen") as ours:
        output("curl", "--silent", "--fail", "--output", os.devnull, f"{ours.url}/1GB")
        streaming = memory_mib(ours.process, "VmHWM")
        passing = 'location / { proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; }'
        upstream = f"upstream api {{ server 127.0.0.1:{api.port}; keepalive 100; keepalive_requests 10000000; }}"
        with nginx(passing, upstream, len(os.sched_getaffinity(0))) as theirs:

            def load(server: Server, size: str) -> tuple[float, float]:
                before = cpu_seconds(server.process)
                requests = wrk(f"{server.url}/{size.replace(' ', '')}", 64, 3)
                return requests / 3, (cpu_seconds(server.process) - before) / requests * 1e6

            rows = []
            for size, target in [("1 KB", 0.9), ("50 KB", 1.1)]:
                runs = in_turns(partial(load, ours, size), partial(load, theirs, size))
                rows.append((f"Requests a second, {size}", each(runs, lambda run: run[0]), f"at least {target}"))
                rows.append((f"CPU µs a request, {size}", each(runs, lambda run: run[1]), ""))

    with (
        busy_api("hang") as api,
        served("proxy", "--upstream", api.url, "--concurrency", 50, "--listen") as ours,
        ExitStack() as calls,
    ):
        for _ in range(10_000):
            calls.enter_context(socket.create_connection(("127.0.0.1", ours.port))).sendall(
                b"GET / HTTP/1.1\r\nhost: a\r\n\r\n"
            )
        eventually("all are waiting", lambda: ours.metrics()["calls"] == 10_000)
        waiting = memory_mib(ours.process)
    memory = [
        ["10,000 calls waiting", f"{waiting:.0f}", "at most 150"],
        ["Peak while 1 GB streams through", f"{streaming:.1f}", "flat"],
    ]
    return f"{comparison('nginx', rows)}\n\n{table(['', 'MiB', 'Target'], memory)}"
