"""The Python package behaves as its host libraries' own transports do."""

import asyncio
import gc
import gzip
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import httpx
import httpx2
import pytest
import redial_http
import requests
import trio
import urllib3

from kit.process import eventually, free_port, output, running
from kit.scripted import scripted

QUICK = {"retry_max_wait": "10ms"}


def session(**options):
    made = requests.Session()
    made.mount("http://", redial_http.Adapter(**options))
    return made


class Awaited:
    """An async client that is called like the others."""

    def __init__(self, client, run=lambda call: asyncio.run(call())):
        self.client, self.run = client, run

    def __getattr__(self, method):
        return lambda *args, **named: self.run(partial(getattr(self.client, method), *args, **named))


def wrapped_async(run, **options):
    # Each call has a loop of its own, which a kept connection would outlive.
    client = httpx.AsyncClient(limits=httpx.Limits(max_keepalive_connections=0))
    return Awaited(redial_http.wrap(client, **options), run)


HOSTS = {
    "httpx": (lambda **options: httpx.Client(transport=redial_http.Transport(**options)), httpx),
    "httpx2": (lambda **options: httpx2.Client(transport=redial_http.Transport(**options)), httpx2),
    "async": (lambda **options: Awaited(httpx.AsyncClient(transport=redial_http.AsyncTransport(**options))), httpx),
    "requests": (session, requests),
    "wrapped-httpx": (lambda **options: redial_http.wrap(httpx.Client(), **options), httpx),
    "wrapped-httpx2": (lambda **options: redial_http.wrap(httpx2.Client(), **options), httpx2),
    "wrapped-asyncio": (partial(wrapped_async, lambda call: asyncio.run(call())), httpx),
    "wrapped-trio": (partial(wrapped_async, trio.run), httpx),
    "wrapped-requests": (lambda **options: redial_http.wrap(requests.Session(), **options), requests),
}
every_host = pytest.mark.parametrize(("client", "library"), HOSTS.values(), ids=HOSTS)


def answering(*statuses):
    script = iter(statuses)
    return scripted(lambda exchange: exchange.answer(next(script), exchange.body))


def stalling(exchange):
    exchange.rfile.read(1)


@every_host
def test_a_refused_form_is_sent_again_and_reported(client, library):
    retries = []
    with answering(429, 200) as server:
        response = client(**QUICK, on_retry=retries.append).post(server.url, files={"file": b"\xff" * 100_000})
    assert isinstance(response, library.Response) and b"\xff" * 100_000 in response.content
    assert [attempt.status for attempt in redial_http.report(response).attempts] == [429, 200]
    assert [(retry.number, retry.attempt.fate, retry.origin) for retry in retries] == [(1, "refused", server.url)]


@every_host
def test_compression_cookies_and_redirects_are_the_librarys_own(client, library):
    def script(exchange):
        if exchange.path == "/":
            return exchange.answer(302, b"", ("location", "/page"), ("set-cookie", "a=1"), ("set-cookie", "b=2"))
        exchange.answer(200, gzip.compress(exchange.headers["cookie"].encode()), ("content-encoding", "gzip"))

    follow = "allow_redirects" if library is requests else "follow_redirects"
    with scripted(script) as server:
        assert client().get(server.url, **{follow: False}).status_code == 302
        assert client().get(server.url, **{follow: True}).text == "a=1; b=2"


@every_host
def test_errors_are_the_librarys_own_and_carry_a_report(client, library):
    def fate_of(kind, url, **more):
        with pytest.raises(kind) as failure:
            client(**QUICK).post(url, **more)
        return redial_http.report(failure.value).worst_fate

    def cut():
        yield b"start"
        raise OSError

    is_requests = library is requests
    refused = requests.ConnectionError if is_requests else library.ConnectError
    assert fate_of(refused, f"http://127.0.0.1:{free_port()}") == "not-sent"
    with scripted(stalling) as server:
        assert fate_of(library.ReadTimeout, server.url, timeout=0.2) == "maybe-served"
    with scripted(lambda exchange: exchange.answer(200, cut())) as server:
        kind = requests.exceptions.ChunkedEncodingError if is_requests else library.RemoteProtocolError
        assert fate_of(kind, server.url) == "served"


@every_host
def test_time_at_the_gate_is_no_read_timeout(client, library):
    with answering(200, 200) as server:
        one, other = client(rate="1/s"), client(rate="1/s")
        one.get(server.url, timeout=0.5)
        assert redial_http.report(other.get(server.url, timeout=0.5)).attempts[0].held_ms > 500


@every_host
def test_a_huge_stream_is_uploaded_once(client, library):
    def pieces():
        yield from itertools.repeat(b"x" * 2**20, 40)

    async def async_pieces():
        for piece in pieces():
            yield piece

    body = {"data" if library is requests else "content": async_pieces() if isinstance(client(), Awaited) else pieces()}
    with scripted(lambda exchange: exchange.answer(429)) as server:
        assert redial_http.report(client().put(server.url, **body)).stop == "cannot-be-replayed"
    assert [len(hit.body) for hit in server.hits] == [40 * 2**20]


def test_a_slow_upload_is_no_read_timeout():
    def pieces():
        yield b"x" * 33 * 2**20
        for _ in range(8):
            time.sleep(0.2)
            yield b"x"

    with scripted(lambda exchange: exchange.answer()) as server:
        assert HOSTS["httpx"][0]().put(server.url, content=pieces(), timeout=1).status_code == 200


@pytest.mark.parametrize("host", ["httpx", "requests", "wrapped-httpx", "wrapped-requests"])
def test_a_stream_comes_piece_by_piece_and_holds_the_server_back(host):
    first_is_in, ended, sent = threading.Event(), threading.Event(), itertools.count()

    def pieces():
        yield b"first"
        first_is_in.wait(10)
        while next(sent) < 1000:
            yield b"x" * 2**20

    def script(exchange):
        try:
            exchange.answer(200, pieces(), ("content-type", "text/event-stream"))
        finally:
            ended.set()

    client, is_httpx = HOSTS[host][0](), "httpx" in host
    with scripted(script) as server:
        with client.stream("GET", server.url) if is_httpx else client.get(server.url, stream=True) as response:
            body = response.iter_bytes() if is_httpx else response.iter_content(512)
            assert next(body) == b"first"
            first_is_in.set()
            time.sleep(0.5)
        assert ended.wait(10) and next(sent) < 50


@every_host
def test_scopes_and_costs_come_from_headers_that_are_not_sent(client, library):
    client = client(token_rate="100/m")
    with answering(200) as server:
        client.get(server.url, headers={"Redial-Scope": "a", "Redial-Cost": "5"})
        kind = requests.RequestException if library is requests else library.LocalProtocolError
        with pytest.raises(kind, match="can never fit"):
            client.get(server.url, headers={"Redial-Cost": "101"})
    assert [name for name in server.hits[0].headers if name.lower().startswith("redial")] == []


def test_a_config_file_is_followed(tmp_path):
    (tmp_path / "redial.toml").write_text("[policy.mine]\nrefused = [418]")
    with answering(418, 200) as server:
        client = session(config=tmp_path / "redial.toml", policy="mine", retry_max_wait=timedelta(seconds=0.01))
        assert client.get(server.url).status_code == 200


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rates", "3/s"),
        ("rate", "fast"),
        ("rate", object()),
        ("retries", -1),
        ("policy", "none"),
        ("config", "missing.toml"),
        ("timeout", float("nan")),
        ("retry_budget", 1e300),
        ("concurrency", 0),
        ("fleet", "x"),
        ("on_retry", 1),
        ("resend", "x"),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        redial_http.Transport(**{name: value})


def test_settings_of_requests_that_cannot_be_honoured_are_refused():
    with pytest.raises(ValueError, match="SOCKS.*wrap"):
        session().get("http://127.0.0.1:9", proxies={"http": "socks5://127.0.0.1:9"})
    with pytest.raises(requests.exceptions.InvalidProxyURL):
        session().get("http://127.0.0.1:9", proxies={"http": "http:/no-host"})
    with pytest.raises(ValueError, match="Timeout value"):
        session().get("http://127.0.0.1:9", timeout="0.5")


def test_settings_of_httpx_that_pass_the_transport_by_name_wrap():
    with pytest.warns(UserWarning, match="wrap"):
        httpx.Client(transport=redial_http.Transport(), proxy="http://127.0.0.1:9")
    with pytest.raises(ValueError, match="wrap"):
        HOSTS["httpx"][0]().get("https://127.0.0.1:9", extensions={"sni_hostname": "example.com"})


def test_a_sessions_proxy_and_a_total_timeout_hold():
    with scripted(stalling) as proxy, pytest.raises(requests.ReadTimeout):
        session().get("http://127.0.0.1:9/a", proxies={"http": proxy.url}, timeout=urllib3.Timeout(total=0.3))
    assert [hit.path for hit in proxy.hits] == ["http://127.0.0.1:9/a"]


@every_host
def test_the_target_and_the_reason_are_as_the_library_has_them(client, library):
    def script(exchange):
        exchange.wfile.write(b"HTTP/1.1 400 Missing field foo\r\ncontent-length: 0\r\n\r\n")

    with scripted(script) as server:
        url = f"{server.url}/a/%2E%2E/b?q=it's"
        library.get(url)
        response = client().get(url)
    assert server.hits[0].path == server.hits[1].path
    assert (response.reason if library is requests else response.reason_phrase) == "Missing field foo"


def test_raw_reads_are_full():
    value = list(range(100_000))
    data = pickle.dumps(value)
    with scripted(lambda it: it.answer(200, (data[at : at + 999] for at in range(0, len(data), 999)))) as server:
        assert pickle.load(session().get(server.url, stream=True).raw) == value


@every_host
def test_an_error_in_a_200_is_reported_and_the_body_is_whole(client, library):
    error = b'{"error": {"code": 500}}'
    with scripted(lambda exchange: exchange.answer(200, error, ("content-type", "application/json"))) as server:
        response = client().post(server.url)
    assert response.content == error and not redial_http.report(response).ok


@every_host
def test_a_body_that_the_policy_has_looked_into_is_whole(client, library):
    error = b'{"error": {"code": "insufficient_quota"}}' + b" " * 300_000
    with scripted(lambda it: it.answer(429, gzip.compress(error, 0), ("content-encoding", "gzip"))) as server:
        response = client().post(server.url)
    assert response.content == error and redial_http.report(response).stop == "permanent"
    assert response.headers["x-should-retry"] == "false"


@every_host
def test_a_slot_is_free_once_its_response_has_been_read(client, library):
    with scripted(lambda exchange: exchange.answer(200, [b"x" * 100_000])) as server:
        one_at_a_time = client(concurrency=1)
        kept = [one_at_a_time.get(server.url) for _ in range(3)]
    assert [len(response.content) for response in kept] == [100_000] * 3


class LikeWindows(asyncio.SelectorEventLoop):
    def add_reader(self, *_):
        raise NotImplementedError


@pytest.mark.parametrize("loop", [asyncio.SelectorEventLoop, LikeWindows])
def test_a_cancelled_task_drops_its_request_and_frees_its_slot(loop):
    dropped = threading.Event()

    def script(exchange):
        if exchange.path == "/stalls":
            stalling(exchange)
            dropped.set()
        exchange.answer()

    async def calls(url):
        client = httpx.AsyncClient(transport=redial_http.AsyncTransport(concurrency=1), timeout=None)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.get(f"{url}/stalls"), 0.2)
        return await asyncio.wait_for(client.get(url), 10)

    with scripted(script) as server, asyncio.Runner(loop_factory=loop) as runner:
        assert runner.run(calls(server.url)).status_code == 200 and dropped.wait(10)


def python(code):
    return [sys.executable, "-c", f"import httpx, os, redial_http, sys, threading\n{code}"]


def test_ctrl_c_ends_a_wait():
    code = "httpx.Client(transport=redial_http.Transport()).get(sys.argv[1])"
    with scripted(lambda exchange: exchange.answer(429, b"", ("retry-after", "60"))) as server:
        default_sigint = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        with running(*python(code), server.url, stderr=subprocess.PIPE, **default_sigint) as process:
            eventually("it has been refused", lambda: server.hits)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=10)[1]


def test_forked_children_share_a_local_fleets_rate(tmp_path):
    code = """
client = httpx.Client(transport=redial_http.Transport(rate="10/s", fleet="local"))
client.get(sys.argv[1])
for _ in range(3):
    if os.fork() == 0:
        sys.exit(any(client.get(sys.argv[1]).status_code != 200 for _ in range(4)))
assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
client.get(sys.argv[1])
"""
    times = []
    with scripted(lambda exchange: (times.append(time.monotonic()), exchange.answer())) as server:
        output(*python(code), server.url, env={"HOME": str(tmp_path)}, timeout=60)
    assert len(times) == 14 and times[-1] - times[1] > 1


def test_the_interpreter_exits_cleanly_while_threads_wait():
    code = """
client = httpx.Client(transport=redial_http.Transport(), timeout=None)
threads = [threading.Thread(target=client.get, args=[sys.argv[1]], daemon=True) for _ in range(20)]
[thread.start() for thread in threads]
threads[0].join(0.3)
"""
    with scripted(stalling) as server:
        output(*python(code), server.url, timeout=60)
    assert len(server.hits) > 1


def test_sockets_are_closed_once_other_options_have_taken_their_place():
    with scripted(lambda exchange: exchange.answer()) as server:
        HOSTS["async"][0]().get(server.url)
        before = len(os.listdir("/proc/self/fd"))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: HOSTS["async"][0](retries=number).get(server.url).status_code, range(100)))
        for number in range(32):
            redial_http.Transport(retries=100 + number)
        eventually("they are closed", lambda: gc.collect() >= 0 and len(os.listdir("/proc/self/fd")) <= before, 10)


@every_host
def test_a_rate_holds_for_clients_that_are_made_for_one_call_each(client, library):
    times = []
    with scripted(lambda exchange: (times.append(time.monotonic()), exchange.answer())) as server:
        for _ in range(2):
            client(rate="1/300ms").get(server.url)
            gc.collect()
    assert times[1] - times[0] >= 0.3


def test_an_async_on_retry_is_awaited():
    async def stop(retry):
        raise LookupError(retry.attempt.status)

    with answering(429, 200) as server, pytest.raises(LookupError, match="429"):
        HOSTS["async"][0](on_retry=stop).get(server.url)


def test_the_policys_timeout_holds_where_the_client_has_none(tmp_path):
    (tmp_path / "redial.toml").write_text('[policy.mine]\nheader-timeout = "100ms"')
    with scripted(stalling) as server, pytest.raises(requests.ReadTimeout):
        session(config=tmp_path / "redial.toml", policy="mine").get(server.url)


def test_an_sdks_retry_of_a_form_is_held_back_only_for_the_same_form():
    def upload(content, tries):
        client.post(server.url, files={"file": content}, headers={"x-stainless-retry-count": str(tries)})

    client = httpx.Client(transport=redial_http.Transport())
    with scripted(lambda exchange: b"AAAA" in exchange.body or exchange.answer()) as server:
        for tries in range(2):
            with pytest.raises(httpx.RemoteProtocolError):
                upload(b"AAAA", tries)
        upload(b"BBBB", 1)
    assert len(server.hits) == 2
