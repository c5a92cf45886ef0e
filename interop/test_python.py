"""The Python package behaves as its host libraries' own transports do."""

import asyncio
import gc
import gzip
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import httpx2
import pytest
import redial_http
import requests

from kit.process import eventually, free_port, output, running
from kit.scripted import scripted

QUICK = {"retry_max_wait": "10ms"}


def session(**options):
    made = requests.Session()
    made.mount("http://", redial_http.Adapter(**options))
    return made


class Awaited:
    """An async client that is called like the others."""

    def __init__(self, **options):
        self.client = httpx.AsyncClient(transport=redial_http.AsyncTransport(**options))

    def __getattr__(self, method):
        return lambda *args, **named: asyncio.run(getattr(self.client, method)(*args, **named))


HOSTS = {
    "httpx": (lambda **options: httpx.Client(transport=redial_http.Transport(**options)), httpx),
    "httpx2": (lambda **options: httpx2.Client(transport=redial_http.Transport(**options)), httpx2),
    "async": (Awaited, httpx),
    "requests": (session, requests),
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

    body = {"data" if library is requests else "content": async_pieces() if client is Awaited else pieces()}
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


@pytest.mark.parametrize("host", ["httpx", "requests"])
def test_a_stream_comes_piece_by_piece_and_holds_the_server_back(host):
    first_is_in, ended, sent = threading.Event(), threading.Event(), itertools.count()

    def pieces():
        yield b"first"
        first_is_in.wait(10)
        while next(sent) < 1000:
            yield b"x" * 2**20

    def script(exchange):
        try:
            exchange.answer(200, pieces())
        finally:
            ended.set()

    client = HOSTS[host][0]()
    with scripted(script) as server:
        with client.stream("GET", server.url) if host == "httpx" else client.get(server.url, stream=True) as response:
            body = response.iter_bytes() if host == "httpx" else response.iter_content(512)
            assert next(body) == b"first"
            first_is_in.set()
            time.sleep(0.5)
        assert ended.wait(10) and next(sent) < 50


def test_scopes_and_costs_come_from_headers_that_are_not_sent():
    client = HOSTS["httpx"][0](token_rate="100/m")
    with answering(200) as server:
        client.get(server.url, headers={"Redial-Scope": "a", "Redial-Cost": "5"})
        with pytest.raises(httpx.LocalProtocolError, match="can never fit"):
            client.get(server.url, headers={"Redial-Cost": "101"})
    assert [name for name in server.hits[0].headers if name.startswith("redial")] == []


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
    with pytest.raises(ValueError, match="proxies"):
        session().get("http://127.0.0.1:9", proxies={"http": "http://127.0.0.1:9"})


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
        Awaited().get(server.url)
        before = len(os.listdir("/proc/self/fd"))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: Awaited(retries=number).get(server.url).status_code, range(100)))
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
        Awaited(on_retry=stop).get(server.url)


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
