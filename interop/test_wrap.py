"""`wrap` and `install` keep all that hangs on the user's own client."""

import asyncio
import itertools
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
import redial_http
import requests
import responses
import respx
import trio
import urllib3
import vcr
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.instrumentation.requests import RequestsInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from kit.process import eventually, free_port, output
from kit.scripted import scripted

QUICK = {"retry_max_wait": "10ms", "no_gate": True}
NOWHERE = "http://127.0.0.1:9/chat"


def answering(*statuses):
    script = itertools.cycle(statuses)
    return scripted(lambda exchange: exchange.answer(next(script), b"text"))


def statuses(response):
    return [attempt.status for attempt in redial_http.report(response).attempts]


@pytest.fixture
def installed():
    with redial_http.install(**QUICK):
        yield


@pytest.mark.parametrize("library", [httpx, requests])
def test_install_covers_every_client_until_it_is_undone(library):
    own = httpx.Client._send_single_request, requests.Session.get_adapter
    with answering(429, 200) as server:
        redial_http.install(**QUICK)
        assert statuses(library.post(server.url)) == [429, 200]
        redial_http.uninstall()
        assert library.post(server.url).status_code == 429
    assert (httpx.Client._send_single_request, requests.Session.get_adapter) == own


class Delegating(httpx.BaseTransport):
    def __init__(self, client):
        self.client = client

    def handle_request(self, request):
        return httpx.Response(self.client.post(request.url).status_code)


@pytest.mark.parametrize(
    "client",
    [
        lambda: redial_http.wrap(httpx.Client(), retries=2, **QUICK),
        lambda: redial_http.wrap(redial_http.wrap(requests.Session()), retries=2, **QUICK),
        lambda: httpx.Client(transport=redial_http.Transport(retries=2, **QUICK)),
        lambda: httpx.Client(transport=Delegating(httpx.Client())),
        lambda: httpx.Client(transport=Delegating(httpx.Client(transport=redial_http.Transport()))),
    ],
)
def test_a_call_is_never_handled_twice(client):
    with answering(503) as server, redial_http.install(retries=2, **QUICK):
        assert client().post(server.url).status_code == 503
    assert len(server.hits) == 3


def test_an_adapters_own_retries_do_not_multiply_ours():
    adapter = requests.adapters.HTTPAdapter(max_retries=urllib3.Retry(5, status_forcelist=[503]))
    session = redial_http.wrap(requests.Session(), retries=1, **QUICK)
    session.mount("http://", adapter)
    with answering(503) as server:
        assert session.get(server.url).status_code == 503
    assert len(server.hits) == 2 and session.get_adapter(server.url) is adapter and adapter.max_retries.total == 5


def test_a_transport_that_signs_signs_each_attempt():
    signatures = itertools.count()

    class Signing(httpx.HTTPTransport):
        def handle_request(self, request):
            request.headers["x-signed"] = str(next(signatures))
            return super().handle_request(request)

    client = redial_http.wrap(httpx.Client(mounts={"http://": Signing()}), **QUICK)
    with answering(429, 200) as server:
        client.post(server.url, content=iter([b"a", b"b"]))
    assert [(hit.headers["x-signed"], hit.body) for hit in server.hits] == [("0", b"ab"), ("1", b"ab")]


def test_an_exception_that_is_none_of_the_networks_is_raised_once(installed):
    calls = []

    def fail(request):
        calls.append(request)
        raise KeyError

    with pytest.raises(KeyError) as failure:
        httpx.Client(transport=httpx.MockTransport(fail)).get(NOWHERE)
    assert len(calls) == 1 and redial_http.report(failure.value).fate == "maybe-served"


@pytest.mark.parametrize("name", ["timeout", "system_proxy", "root_certificates"])
def test_an_option_that_cannot_apply_is_named(name):
    with pytest.raises(ValueError, match=name):
        redial_http.wrap(httpx.Client(), **{name: 1})


@pytest.mark.parametrize("drop", ["head", "body"])
def test_an_sdks_own_retries_pay_for_nothing_twice(installed, drop):
    def cut():
        yield b"{"
        raise OSError

    with scripted(lambda exchange: drop == "body" and exchange.answer(200, cut())) as server:
        with pytest.raises(openai.APIConnectionError):
            openai.OpenAI(base_url=server.url, api_key="sk").chat.completions.create(model="small", messages=[])
        assert len(server.hits) == 1


def test_the_calls_of_an_app_in_this_process_are_handled(installed):
    def app(_, start):
        start(f"{httpx.post(server.url).status_code} Relayed", [])
        return []

    with answering(429, 200) as server:
        assert httpx.Client(transport=httpx.WSGITransport(app)).get(NOWHERE).status_code == 200
    assert len(server.hits) == 2 and not redial_http.report(
        httpx.Client(transport=httpx.WSGITransport(lambda _, start: (start("200 OK", []), [])[1])).get(NOWHERE)
    )


def test_respx(installed):
    with respx.mock:
        respx.post(NOWHERE).side_effect = [httpx.Response(429), httpx.Response(200, json={"a": 1})]
        response = httpx.post(NOWHERE)
    assert (response.json(), statuses(response)) == ({"a": 1}, [429, 200])


def test_responses(installed):
    with responses.RequestsMock() as mock:
        mock.post(NOWHERE, status=429)
        mock.post(NOWHERE, json={"a": 1})
        response = requests.post(NOWHERE)
    assert (response.json(), statuses(response)) == ({"a": 1}, [429, 200])


@pytest.mark.parametrize("library", [httpx, requests])
def test_vcrpy(installed, library, tmp_path):
    with answering(429, 200) as server:
        for _ in range(2):
            with vcr.use_cassette(tmp_path / "cassette.yaml"):
                response = library.post(server.url)
            assert (response.text, statuses(response)) == ("text", [429, 200])
    assert len(server.hits) == 2


@pytest.mark.parametrize(
    ("library", "instrumentor", "spans"), [(httpx, HTTPXClientInstrumentor, 2), (requests, RequestsInstrumentor, 1)]
)
def test_opentelemetry(installed, library, instrumentor, spans):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor().instrument(tracer_provider=provider)
    try:
        with answering(429, 200) as server:
            assert statuses(library.post(server.url)) == [429, 200]
    finally:
        instrumentor().uninstrument()
    assert len(exporter.get_finished_spans()) == spans and all(hit.headers["traceparent"] for hit in server.hits)


GEVENT = """
from gevent import monkey
monkey.patch_all()
import gevent, redial_http, requests, sys

redial_http.install()
waiting = gevent.spawn(requests.get, sys.argv[1] + "/60")
while not redial_http.stats()["retries"]:
    gevent.sleep(0.01)
waiting.kill()
print(waiting.dead, requests.get(sys.argv[2] + "/0").status_code)
"""


def test_gevent():
    def refusing_once(exchange):
        exchange.answer(429 if len(exchange.server.hits) == 1 else 200, b"", ("retry-after", exchange.path[1:]))

    with scripted(refusing_once) as slow, scripted(refusing_once) as quick:
        assert output(sys.executable, "-c", GEVENT, slow.url, quick.url, timeout=30).split() == ["True", "200"]


def test_a_cancel_ends_a_wait_under_asyncio_and_trio(installed):
    async def by_trio(url):
        with trio.move_on_after(0.3) as scope:
            await redial_http.wrap(httpx.AsyncClient()).get(url)
        return scope.cancelled_caught

    with scripted(lambda exchange: exchange.answer(429, b"", ("retry-after", "60"))) as server:
        assert trio.run(by_trio, server.url)
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(redial_http.wrap(httpx.AsyncClient()).get(server.url), 0.3))
        gates = [gate for gate in redial_http.stats()["gates"] if gate["origin"] == server.url]
        assert [(gate["in_flight"], gate["waiting"]) for gate in gates] == [(0, 0)]


def test_stats_show_who_waits_and_why():
    may_answer = threading.Event()
    client = redial_http.wrap(httpx.Client(), rate="9/s", concurrency=1)

    def gates():
        return [gate for gate in redial_http.stats()["gates"] if gate["origin"] == server.url]

    with scripted(lambda it: (may_answer.wait(10), it.answer())) as server, ThreadPoolExecutor() as pool:
        calls = [pool.submit(client.get, server.url) for _ in range(2)]
        eventually("one waits", lambda: [(gate["in_flight"], gate["waiting"]) for gate in gates()] == [(1, 1)], 10)
        assert gates()[0]["limits"] == [{"kind": "rate", "value": "9/s", "source": "declared"}]
        may_answer.set()
    assert [call.result().status_code for call in calls] == [200, 200]


def test_a_refused_connection_is_not_sent_and_is_retried(caplog):
    caplog.set_level(logging.INFO, "redial_http")
    with pytest.raises(requests.ConnectionError) as failure:
        redial_http.wrap(requests.Session(), retries=1, **QUICK).post(f"http://127.0.0.1:{free_port()}")
    assert [attempt.cause for attempt in redial_http.report(failure.value).attempts] == ["connection-refused"] * 2
    assert "retry 1 of 1" in caplog.text


def test_a_long_wait_is_logged_once_while_it_lasts(caplog):
    async def calls(url):
        client = redial_http.wrap(httpx.AsyncClient(), rate="1/m")
        await client.get(url)
        waiting = [asyncio.create_task(client.get(url)) for _ in range(3)]
        await asyncio.to_thread(eventually, "it is logged", lambda: "declared rate" in caplog.text, 20)
        for call in waiting:
            call.cancel()

    with answering(200) as server:
        asyncio.run(calls(server.url))
    assert caplog.text.count("declared rate") == 1
