"""The vendors' packages lose no call with the bindings, and ZenRows' rules hold from both languages."""

import asyncio
import gzip
import json
from contextlib import contextmanager

import httpx
import httpx2
import openai
import pytest
import redial_http

from kit.process import PEERS, ROOT, free_port, output, run
from kit.scripted import scripted
from kit.sdks import CALLS, WORKERS, chat, message, served_by
from kit.servers import busy_api

CHAT = {"model": "small", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 16}


@contextmanager
def billing_each_call_once(vendor):
    with busy_api(vendor) as api:
        yield api.url
        assert sorted(int(hit.call) for hit in api.hits() if hit.status == 200) == list(range(CALLS))


@pytest.mark.parametrize(
    ("vendor", "sdk", "stream"), [("openai", chat, False), ("openai", chat, True), ("anthropic", message, True)]
)
def test_python_packages(vendor, sdk, stream):
    with billing_each_call_once(vendor) as url:
        http = httpx2.Client(transport=redial_http.Transport(policy=vendor))
        assert served_by(sdk(url, 0, stream, http)) == CALLS


def test_async_openai():
    async def chats(url):
        http = httpx2.AsyncClient(transport=redial_http.AsyncTransport(policy="openai"))
        create = openai.AsyncOpenAI(
            base_url=f"{url}/v1", api_key="sk", max_retries=0, http_client=http
        ).chat.completions.create

        async def call(number):
            answer = await create(**CHAT, stream=number % 2 == 0, extra_headers={"x-call": str(number)})
            if number % 2:
                return answer.choices[0].message.content
            return "".join([chunk.choices[0].delta.content or "" async for chunk in answer])

        return await asyncio.gather(*map(call, range(CALLS)))

    with billing_each_call_once("openai") as url:
        assert asyncio.run(chats(url)) == ["Hello"] * CALLS


@pytest.mark.parametrize(("vendor", "script"), [("openai", "openai-chats.js"), ("github", "octokit.js")])
def test_node_packages(vendor, script):
    with billing_each_call_once(vendor) as url:
        assert int(output("node", PEERS / script, url, CALLS, WORKERS, "redial")) == CALLS


@pytest.mark.parametrize("drop", ["head", "body"])
def test_the_openai_packages_own_retries_pay_for_nothing_twice(drop):
    with busy_api("openai") as api:
        http = httpx2.Client(transport=redial_http.Transport(policy="openai"))
        client = openai.OpenAI(base_url=f"{api.url}/v1", api_key="sk", http_client=http)
        with pytest.raises(openai.APIConnectionError) as failure:
            client.chat.completions.create(**CHAT, extra_headers={"x-drop": drop})
        assert redial_http.report(failure.value).worst_fate == {"head": "maybe-served", "body": "served"}[drop]
        assert len(api.hits()) == 1


@pytest.mark.parametrize("way", ["native", "wrapped"])
@pytest.mark.parametrize("node", ["node", "system"])
def test_fetch(node, way):
    """On the Node of the other peers, and on the system's, which may be as old as 20."""
    if node == "system":
        node = output("bash", "-c", "type -ap node").split()[-1]
    result = run(node, "--test", PEERS / "fetch.test.js", env={"WAY_IN": way})
    assert result.returncode == 0, result.stdout


def test_wrapped_fetch():
    result = run("node", "--test", PEERS / "wrapped.test.js")
    assert result.returncode == 0, result.stdout


def test_the_types_fit_the_sdks():
    options = ["--ignoreConfig", "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    result = run("tsc", *options, "typed-use.ts", cwd=PEERS)
    assert result.returncode == 0, result.stdout


class Retried(Exception):
    pass


def outcomes_in_python(calls, way):
    def on_retry(retry):
        raise Retried(retry.attempt)

    for call in calls:
        options = call["options"] | {"on_retry": on_retry}
        if way == "wrapped":
            client = redial_http.wrap(httpx.Client(), **options)
        else:
            client = httpx.Client(transport=redial_http.Transport(**options))
        try:
            outcome = client.request(call["method"], call["url"], headers=call["headers"])
        except Retried as retried:
            yield {"fate": retried.args[0].fate, "wait_ms": retried.args[0].wait_ms}
            continue
        except httpx.TransportError as error:
            outcome = error
        yield {"fate": redial_http.report(outcome).fate, "stop": redial_http.report(outcome).stop}


def outcomes_in_node(calls, way):
    return json.loads(output("node", PEERS / "vectors.js", way, input=json.dumps(calls), stdin=None))


@pytest.mark.parametrize("outcomes_of", [outcomes_in_python, outcomes_in_node])
@pytest.mark.parametrize("way", ["native", "wrapped"])
def test_zenrows_vectors(outcomes_of, way):
    file = json.loads((ROOT / "conformance/vectors.json").read_text())
    vectors = [file["defaults"] | vector for vector in file["vectors"] if vector["preset"] == "zenrows"]
    # A call's later attempts and its random numbers cannot be set from outside.
    vectors = [vector for vector in vectors if vector["retried"] == 0]
    assert len(vectors) >= 10

    def answer(exchange):
        vector = vectors[int(exchange.path[1:])]
        if "status" in vector:
            exchange.answer(vector["status"], vector["body"].encode(), *vector["headers"])

    with scripted(answer) as server:
        calls = [
            {
                "url": f"http://127.0.0.1:{free_port()}"
                if vector.get("cause") == "connection-refused"
                else f"{server.url}/{number}",
                "method": vector["method"],
                "headers": dict(vector["request_headers"]),
                "options": {"policy": "zenrows", "no_gate": True},
            }
            for number, vector in enumerate(vectors)
        ]
        for vector, outcome in zip(vectors, outcomes_of(calls, way), strict=True):
            is_hinted = any(value.isdigit() for _, value in vector["headers"])
            if "wait_ms" in outcome and not is_hinted:
                assert 250 <= outcome["wait_ms"] <= 1000, vector["name"]
                outcome["wait_ms"] = vector["expect"].get("wait_ms")
            assert outcome == vector["expect"], vector["name"]


def test_the_openai_package_pays_once_for_an_answer_that_it_cannot_decode():
    headers = [("content-type", "application/json"), ("content-encoding", "gzip")]
    with scripted(lambda exchange: exchange.answer(200, b"not gzip", *headers)) as api:
        http = httpx2.Client(transport=redial_http.Transport(policy="openai"))
        with pytest.raises(openai.APIConnectionError):
            openai.OpenAI(base_url=f"{api.url}/v1", api_key="sk", http_client=http).chat.completions.create(**CHAT)
        assert len(api.hits) == 1


def test_a_vendors_own_500_costs_no_call_unless_resending_is_forbidden():
    def answer(exchange):
        exchange.answer(*((500, b'{"error": {"type": "server_error"}}') if len(api.hits) % 2 else (200, b"{}")))

    for resend, status in [(None, 200), ("never", 500)]:
        with scripted(answer) as api:
            client = httpx.Client(transport=redial_http.Transport(policy="openai", resend=resend))
            response = client.post(api.url, json=CHAT)
            assert (response.status_code, redial_http.report(response).attempts[0].fate) == (status, "maybe-served")


def test_a_report_says_whether_a_200_held_an_answer():
    bodies = {"/good": b'{"choices": []}', "/bad": b'{"error": {"code": 429}}'}
    script = (
        "const {createFetch, report} = require('redial-http'); const response = await createFetch()(process.argv[1]);"
    )
    script = f"(async () => {{ {script} await response.text(); console.log(report(response).ok); }})()"
    with scripted(lambda it: it.answer(200, [gzip.compress(bodies[it.path])], ("content-encoding", "gzip"))) as api:
        for path, is_ok in [("/good", True), ("/bad", False)]:
            report = redial_http.report(httpx.Client(transport=redial_http.Transport()).post(api.url + path))
            assert (report.ok, report.flaw is None, report.fate) == (is_ok, is_ok, "served")
            assert json.loads(output("node", "-e", script, api.url + path, cwd=PEERS)) == is_ok
