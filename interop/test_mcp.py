"""Both transports, driven by the official clients and the conformance suite."""

import asyncio
import json
import os
import re
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from kit.process import DEBIAN, PEERS, REDIAL, run, running
from kit.scripted import scripted
from kit.servers import busy_api, get, nginx, served

PAGE = "http://site.test/"
PAGE_TOOLS = ["scrape", "extract", "read"]

# A client that gives up at 0.1 s does so before the earliest retry. One that is not stopped makes
# its first retry within a second.
PATIENCE, WATCH = 0.1, 1.5


@contextmanager
def server(transport, api, base=""):
    """Yields the server's URL or its command, and its environment."""
    env = {"ZENROWS_API_BASE": api.url + base, "ZENROWS_FETCH_RETRIES": "5", "ZENROWS_API_KEY": "the-key"}
    if transport == "stdio":
        yield [REDIAL, "mcp"], env
    else:
        with served("mcp", "--http", env=env) as hosted:
            yield [f"{hosted.url}/mcp"], env


def typescript(address, env, page, timeout, stay=0.0):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running("node", PEERS / "mcp-client.js", page, timeout * 1000, *address, env=env, **pipes) as client:
        result = json.loads(client.stdout.readline())
        time.sleep(stay)
    assert result["tools"][:3] == PAGE_TOOLS
    return result["text"]


@asynccontextmanager
async def connected(address, env, mode="auto"):
    async with httpx2.AsyncClient(headers={"authorization": "Bearer the-key"}) as http:
        if address[0] == REDIAL:
            transport = mcp.StdioServerParameters(command=REDIAL, args=address[1:], env=os.environ | env)
        else:
            transport = streamable_http_client(address[0], http_client=http)
        async with mcp.Client(transport, mode=mode) as client:
            assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
            assert [tool.name for tool in (await client.list_tools()).tools][:3] == PAGE_TOOLS
            yield client


def python(mode):
    async def call(address, env, page, timeout, stay):
        async with connected(address, env, mode) as client:
            try:
                return (await client.call_tool("scrape", {"url": page}, timeout)).content[0].text
            except mcp.MCPError as error:
                await asyncio.sleep(stay)
                return str(error)

    return lambda address, env, page, timeout, stay=0.0: asyncio.run(call(address, env, page, timeout, stay))


CLIENTS = {"typescript": typescript, "python 2025": python("legacy"), "python 2026": python("auto")}
each_client = pytest.mark.parametrize("client", CLIENTS)
each_transport = pytest.mark.parametrize("transport", ["stdio", "http"])


@each_client
@each_transport
def test_a_call_is_answered(client, transport):
    with busy_api("steady") as api, server(transport, api) as (address, env):
        assert CLIENTS[client](address, env, PAGE, 20) == "{}"


@each_client
@each_transport
def test_a_client_that_times_out_and_stays_connected_stops_the_retries(client, transport):
    with busy_api("outage") as api, server(transport, api) as (address, env):
        assert "timed out" in CLIENTS[client](address, env, PAGE, PATIENCE, WATCH).lower()
        assert [hit.status for hit in api.hits()] == [503]


@each_client
def test_with_no_key_a_real_page_comes_as_markdown(client):
    with nginx(f"root {DEBIAN}/usr/share/debian-reference;") as site:
        text = CLIENTS[client]([REDIAL, "mcp", "--allow-private-network"], {}, f"{site.url}/pr01.en.html", 20)
    assert "\n# Preface\n" in text


def test_a_long_page_is_read_to_its_end_with_one_request():
    paragraphs = [f"Paragraph {number} says something, and then says a little more." for number in range(4500)]
    page = "<nav>Menu</nav><main>" + "".join(f"<p>{text}</p>" for text in paragraphs) + "</main>"

    async def read(url):
        text, start = "", 0
        async with connected([REDIAL, "mcp", "--allow-private-network"], {}) as client:
            while True:
                blocks = (await client.call_tool("read", {"url": url, "start_index": start})).content
                piece = "\n".join(block.text for block in blocks)
                text += piece + "\n"
                if not (more := re.search(r"start_index (\d+)\.\]$", piece)):
                    return text
                start = int(more[1])

    with scripted(lambda it: it.answer(200, page.encode(), ("content-type", "text/html"))) as site:
        text = asyncio.run(read(site.url))
    assert len(text) > 250_000
    assert (re.findall("^Paragraph.*", text, re.MULTILINE), len(site.hits)) == (paragraphs, 1)


@each_transport
def test_a_batch_is_made_once_and_read_through_drops_and_refusals(transport):
    async def job(address, env):
        progress = []

        async def note(number, total, line):
            progress.append(line)

        async with connected(address, env) as client:

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments, progress_callback=note)).content[0].text

            job_id = json.loads(await call("batch_create", urls=["http://site.test/slow"]))["job_id"]
            assert json.loads(await call("batch_wait", job_id=job_id))["status"] == "completed"
            assert any("503" in line for line in progress), progress
            (result,) = json.loads(await call("batch_results", job_id=job_id))["results"]
            assert await call("batch_content", job_id=job_id, task_id=result["task_id"]) == f"<p>{result['url']}</p>"
            return json.loads(await call("batch_list"))["count"]

    with busy_api("zenrows-jobs-flaky") as api, server(transport, api, "/v1") as (address, env):
        assert asyncio.run(job(address, env)) == 1
        assert [it["method"] for it in json.loads(get(f"{api.url}/requests"))].count("POST") == 3


SCENARIOS = [
    *[
        ("2025-11-25", name)
        for name in ["server-initialize", "ping", "tools-list", "prompts-list", "dns-rebinding-protection"]
    ],
    *[
        ("2026-07-28", name)
        for name in ["tools-list", "dns-rebinding-protection", "http-header-validation", "server-stateless", "caching"]
    ],
]


@pytest.mark.parametrize(("revision", "scenario"), SCENARIOS)
def test_conformance(revision, scenario, tmp_path):
    add_key = "proxy_set_header Authorization 'Bearer the-key'; proxy_set_header Host $http_host;"
    with served("mcp", "--http") as hosted, nginx(f"location / {{ {add_key} proxy_pass {hosted.url}; }}") as front:
        # This scenario calls tools, and has no way to send a key.
        url = f"{front.url}/mcp" if scenario == "http-header-validation" else f"{hosted.url}/mcp?apikey=the-key"
        options = ["--url", url, "--scenario", scenario, "--spec-version", revision, "--output-dir", tmp_path]
        run("node", PEERS / "node_modules/.bin/conformance", "server", *options)
    checks = json.loads(next(tmp_path.rglob("checks.json")).read_text())
    failed = {check["id"]: check.get("errorMessage") for check in checks if check["status"] == "FAILURE"}
    assert any(check["status"] == "SUCCESS" for check in checks)
    # What is not testable needs tools that only the suite's own example server has.
    assert {name: why for name, why in failed.items() if not why.startswith("Not testable")} == {}
