"""Bulk runs against the limiters of nginx and HAProxy: alone, beside a second run, and beside a foreign client."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from kit.process import REDIAL, run
from kit.servers import Server, busy_api, get, haproxy, nginx
from measure import table

CALLS, WORKERS, ROUNDS = 300, 50, 3

# Every limiter takes this many a second, of which the foreign client asks for this share.
RATE, FOREIGN_SHARE = 20, 0.3

# How long the API behind nginx takes.
WORK = 0.2

COMPANIES = ["Alone", "Two processes", "Beside a foreign client"]


class Limiter(NamedTuple):
    start: Callable[[], AbstractContextManager[Server]]
    ideal_seconds: float


class Score(NamedTuple):
    served: float
    requests: float
    time: float


def by_nginx(rule: str, at_once: int, status: int = 429, hint: bool = False) -> Limiter:
    @contextmanager
    def start() -> Iterator[Server]:
        zones = f"limit_req_zone $server_port zone=rate:1m rate={RATE}r/s; limit_conn_zone $server_port zone=slots:1m;"
        statuses = f"limit_req_status {status}; limit_conn_status {status};"
        retry_after = "add_header Retry-After 1 always; return 429;"
        hinting = f"error_page 429 @hint; location @hint {{ {retry_after} }}" if hint else ""
        with (
            busy_api("steady") as api,
            nginx(f"{hinting} location / {{ {rule}; {statuses} proxy_pass {api.url}; }}", zones) as site,
        ):
            yield site

    return Limiter(start, (CALLS - at_once) / RATE + WORK)


def by_haproxy(seconds: int) -> Limiter:
    rules = f"""
        stick-table type ip size 10 expire 5m store http_req_rate({seconds}s)
        http-request track-sc0 src
        http-request deny deny_status 429 if {{ sc_http_req_rate(0) gt {RATE * seconds} }}"""
    return Limiter(lambda: haproxy(rules), CALLS / RATE)


LIMITERS = {
    "nginx, no burst": by_nginx("limit_req zone=rate", 1),
    "nginx, no burst, 503": by_nginx("limit_req zone=rate", 1, status=503),
    "nginx, no burst, `Retry-After: 1`": by_nginx("limit_req zone=rate", 1, hint=True),
    "nginx, a burst of 20": by_nginx("limit_req zone=rate burst=20 nodelay", 21),
    "nginx, a burst of 20, `Retry-After: 1`": by_nginx("limit_req zone=rate burst=20 nodelay", 21, hint=True),
    "nginx, a burst of 20 that is delayed, 503": by_nginx("limit_req zone=rate burst=20", 1, status=503),
    "nginx, 4 connections": by_nginx("limit_conn slots 4", 4),
    "HAProxy, 40 in 2 s": by_haproxy(2),
    "HAProxy, 100 in 5 s": by_haproxy(5),
}


def bulk_run(urls: list[str]) -> list[dict[str, Any]]:
    result = run(REDIAL, "fetch", "--direct", "--input", "-", "--concurrency", WORKERS, input="\n".join(urls))
    return [json.loads(line) for line in result.stdout.splitlines()]


def call_once(url: str) -> None:
    with suppress(OSError):
        get(url)


def score(limiter: Limiter, company: str) -> Score:
    processes = 2 if company == COMPANIES[1] else 1
    with limiter.start() as site, ThreadPoolExecutor(16) as pool:
        urls, start = [f"{site.url}/items/{call}" for call in range(CALLS)], time.monotonic()
        runs = [pool.submit(bulk_run, urls[first::processes]) for first in range(processes)]
        while company == COMPANIES[2] and not runs[0].done():
            pool.submit(call_once, f"{site.url}/foreign")
            time.sleep(1 / (RATE * FOREIGN_SHARE))
        records = [record for each in runs for record in each.result()]
        seconds = time.monotonic() - start
    served, requests = sum(it["ok"] for it in records), sum(len(it["attempts"]) for it in records)
    return Score(100 * served / CALLS, requests / CALLS, seconds / limiter.ideal_seconds)


def cell(scores: list[Score]) -> str:
    served, requests, times = zip(*scores, strict=True)
    return (
        f"{min(served):.4g} % / {statistics.median(requests):.2f} / {statistics.median(times):.2f} ({max(times):.2f})"
    )


def limiters(_: Path) -> str:
    runs: dict[tuple[str, str], list[Future[Score]]] = {}
    # The runs mostly sleep, so they overlap. Their busy starts do not.
    with ThreadPoolExecutor(12) as pool:
        for name, company in [(name, company) for name in LIMITERS for company in COMPANIES] * ROUNDS:
            runs.setdefault((name, company), []).append(pool.submit(score, LIMITERS[name], company))
            time.sleep(1.5)
    rows = [[name, *(cell([it.result() for it in runs[name, company]]) for company in COMPANIES)] for name in LIMITERS]
    return table(["Limiter", *COMPANIES], rows)
