"""Direct fetches against real HAProxy's sliding window, which counts refused requests too."""

import json

import pytest

from kit.process import REDIAL, output
from kit.servers import haproxy

CALLS = 300


def limit(header=""):
    return f"""
        stick-table type ip size 10 expire 10s store http_req_rate(1s)
        http-request track-sc0 src
        http-request return status 429 {header} if {{ sc_http_req_rate(0) gt 50 }}"""


def requests_made(site, *flags):
    urls = "".join(f"{site.url}/page/{number}\n" for number in range(CALLS))
    lines = output(REDIAL, "fetch", "--direct", "--input", "-", "--concurrency", 20, *flags, input=urls).splitlines()
    assert len(lines) == CALLS
    return sum(len(json.loads(line)["attempts"]) for line in lines)


def test_a_declared_rate_is_never_refused():
    # HAProxy only estimates its sliding window, from two fixed ones, and may count one too many.
    with haproxy(limit()) as site:
        assert requests_made(site, "--rate", "48/s") == CALLS


@pytest.mark.parametrize("header", ["", "content-type text/plain string busy hdr retry-after 1"])
def test_a_learnt_rate_serves_every_call(header):
    with haproxy(limit(header)) as site:
        requests = requests_made(site)
    print(f"{requests / CALLS:.2f} requests a call")
    assert CALLS < requests <= CALLS * 1.35
