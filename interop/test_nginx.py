"""Direct fetches from real nginx: its pages and its limits."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.process import DEBIAN, REDIAL, output, run
from kit.servers import busy_api, nginx, redis

MANUAL = DEBIAN / "usr/share/debian-reference"


def test_a_real_manual_comes_whole_and_as_markdown():
    with nginx(f"root {MANUAL}; gzip on;") as site:
        url = f"{site.url}/ch01.en.html"
        assert output(REDIAL, "fetch", url) == (MANUAL / "ch01.en.html").read_text()
        markdown = output(REDIAL, "fetch", url, "--output", "markdown")
        data = json.loads(output(REDIAL, "extract", url))
        assert run(REDIAL, "fetch", f"{site.url}/missing").returncode == 1
    for part in ["\n# Chapter 1. GNU/Linux tutorials\n", "\n```\n", "\n| --- | --- |", f"]({site.url}/ch02.en.html)"]:
        assert part in markdown
    assert "<div" not in markdown
    assert "GNU/Linux tutorials" in data["title"]


# Each limit lets 300 calls through in six seconds.
LIMITS = {
    "limit_req": "limit_req zone=rate burst=10 nodelay;",
    "limit_req with no burst": "limit_req zone=rate; limit_req_status 429;",
    "limit_conn": "limit_conn slots 10; proxy_pass http://127.0.0.1:$slow;",
}


@pytest.mark.parametrize("name", LIMITS)
def test_the_gate_serves_every_call_under(name, tmp_path):
    (tmp_path / "page.html").write_text("page")
    zones = "limit_req_zone $server_port zone=rate:1m rate=50r/s; limit_conn_zone $server_port zone=slots:1m;"
    with (
        busy_api("steady") as slow,
        nginx(f"root {tmp_path}; location / {{ {LIMITS[name].replace('$slow', str(slow.port))} }}", zones) as site,
    ):
        urls = "".join(f"{site.url}/page.html?{number}\n" for number in range(300))
        start = time.monotonic()
        lines = output(REDIAL, "fetch", "--direct", "--input", "-", "--concurrency", 50, input=urls).splitlines()
    attempts = sum(len(json.loads(line)["attempts"]) for line in lines)
    print(f"{name}: {attempts / 300:.2f} requests a call, {time.monotonic() - start:.1f} s")
    assert len(lines) == 300
    assert 300 < attempts <= 300 * 1.35


@pytest.mark.parametrize("fleet", ["local", "redis"])
def test_four_processes_keep_one_declared_rate_and_are_never_refused(fleet, tmp_path):
    (tmp_path / "index.html").write_text("page")
    zone = "limit_req_zone $server_port zone=all:1m rate=20r/s;"
    with redis() as store, nginx(f"root {tmp_path}; limit_req zone=all burst=1 nodelay;", zone) as site:
        (tmp_path / "urls.txt").write_text(f"{site.url}/index.html\n" * 30)
        shared = fleet if fleet == "local" else f"redis://127.0.0.1:{store.port}"
        command = [REDIAL, "fetch", "--direct", "-i", tmp_path / "urls.txt", "--rate", "20/s", "--fleet", shared]
        with ThreadPoolExecutor(4) as pool:
            runs = list(pool.map(lambda _: run(*command, env={"HOME": str(tmp_path)}), range(4)))
    assert all("30 ok and 0 failed" in it.stderr and "requests 30," in it.stderr for it in runs), runs
