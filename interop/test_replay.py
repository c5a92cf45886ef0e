"""A script with `replay` can be killed and run again, and pays for nothing twice."""

import itertools
import json
import os
import random
import shutil
import sys
import time
from collections import Counter

import pytest

from kit.process import PEERS, ROOT, eventually, output, run, running
from kit.scripted import scripted
from kit.servers import behind_nginx

ROWS, KILLS, WORKERS = 2000, 5, 20
JSON = ("content-type", "application/json")

CLIENTS = {
    "native": "httpx.Client(transport=redial_http.Transport(**options))",
    "httpx": "redial_http.wrap(httpx.Client(), **options)",
    "requests": "redial_http.wrap(requests.Session(), **options)",
}
every_client = pytest.mark.parametrize("client", CLIENTS)


def script(code, url, folder, client="httpx", **options):
    options = {"replay": str(folder), **options}
    start = (
        f"import httpx, redial_http, requests, uuid\nurl, options = {url!r}, {options!r}\nclient = {CLIENTS[client]}"
    )
    return [sys.executable, "-c", f"{start}\n{code}"]


def counting():
    numbers = itertools.count()
    return scripted(lambda exchange: exchange.answer(200, b"%d" % next(numbers)))


@pytest.mark.parametrize(
    "program", [[sys.executable, PEERS / "label.py"], ["node", PEERS / "label.js"]], ids=["python", "node"]
)
def test_a_script_that_is_killed_five_times(program, tmp_path):
    with behind_nginx("openai-roomy", "200r/s") as (api, site, _):
        command = [*program, site.url, ROWS, tmp_path]
        for kill in range(1, KILLS + 1):
            with running(*command, "idempotent") as process:
                eventually("it has gone on", lambda kill=kill: len(api.hits()) > kill * ROWS / (KILLS + 2))
                process.kill()
        labels = output(*command, "idempotent").split()
        billed = Counter(int(hit.call) for hit in api.hits() if hit.status == 200)
        assert set(billed.values()) == {1}
        assert set(labels) <= {"Hello", "maybe-served", "served"} and labels.count("Hello") >= ROWS - KILLS * WORKERS

        before = len(api.hits())
        assert output(*command, "always").split() == ["Hello"] * ROWS
        assert sum(hit.status == 200 for hit in api.hits()[before:]) == ROWS - labels.count("Hello")


@every_client
def test_repeats_stay_apart_and_a_get_is_always_sent(client, tmp_path):
    code = "print(*(client.post(url, json={'a': 1}).text for _ in range(3)), client.get(url).text)"
    with counting() as server:
        runs = [output(*script(code, server.url, tmp_path, client)).split() for _ in range(2)]
    assert runs == [["0", "1", "2", "3"], ["0", "1", "2", "4"]]


def test_credentials_made_up_keys_and_the_order_of_fields_do_not_count(tmp_path):
    code = (
        "print(client.post(url, json={}, headers={{'authorization': {!r}, 'idempotency-key': str(uuid.uuid4())}}).text)"
    )
    with counting() as server:
        for body, key in [({"a": 1, "b": 2}, "Bearer first-secret"), ({"b": 2, "a": 1}, "Bearer second-secret")]:
            assert output(*script(code.format(body, key), server.url, tmp_path)) == "0\n"
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("json=2**70", "json=2**70 + 1"),
        ("headers={'accept-language': 'de'}", "headers={'accept-language': 'fr'}"),
        ("headers={'idempotency-key': f'order-{uuid.uuid4()}'}",) * 2,
        ("data={'grant_type': 'client_credentials'}",) * 2,
        ("json={'user': 'a', 'password': 'b'}",) * 2,
        ("headers={'cache-control': 'no-cache, No-Store'}",) * 2,
    ],
)
def test_another_request_a_login_and_one_that_opts_out_are_sent(first, second, tmp_path):
    with counting() as server:
        texts = [output(*script(f"print(client.post(url, {it}).text)", server.url, tmp_path)) for it in (first, second)]
    assert texts == ["0\n", "1\n"]


@pytest.mark.parametrize("client", ["native", "httpx"])
def test_an_answer_is_kept_though_only_its_status_was_read(client, tmp_path):
    code = "with client.stream('POST', url) as response: print(response.status_code)"
    with scripted(lambda exchange: exchange.answer(200, b"x" * 1_000_000)) as server:
        assert [output(*script(code, server.url, tmp_path, client)) for _ in range(2)] == ["200\n"] * 2
    assert len(server.hits) == 1


def test_the_users_own_key_names_a_request(tmp_path):
    code = "for body in 1, 1, 2: print(client.post(url, json=body, headers={'idempotency-key': 'order-7'}).text)"
    with counting() as server:
        result = run(*script(code, server.url, tmp_path))
    assert result.stdout.split() == ["0", "0"] and "used for another request" in result.stderr


@every_client
def test_only_whole_and_good_answers_are_kept(client, tmp_path):
    events = [b'data: {"choices":[{"finish_reason":"stop"}]}\n\n', b"data: [DONE]\n\n"]
    answers = {
        "/refused": (400, b"no"),
        "/error": (200, b'{"error": {"code": 500}}', JSON),
        "/stream": (200, events, ("content-type", "text/event-stream")),
    }
    code = f"for path in {list(answers)}: print(client.post(url + path).content)"
    with scripted(lambda exchange: exchange.answer(*answers[exchange.path])) as server:
        first, second = (output(*script(code, server.url, tmp_path, client)) for _ in range(2))
    assert first == second and Counter(hit.path for hit in server.hits) == {"/refused": 2, "/error": 2, "/stream": 1}


def test_a_call_in_flight_at_a_kill_says_what_to_do(tmp_path):
    code = "print(client.post(url).text)"
    with scripted(lambda it: it.answer(200, b"paid") if len(it.server.hits) > 1 else it.rfile.read(1)) as server:
        with running(*script(code, server.url, tmp_path)) as process:
            eventually("it is in flight", lambda: server.hits)
            process.kill()
        assert 'resend="always"' in run(*script(code, server.url, tmp_path)).stderr and len(server.hits) == 1
        assert output(*script(code, server.url, tmp_path, resend="always")) == "paid\n"


def test_processes_that_share_a_folder_make_each_call_once(tmp_path):
    code = "assert all(client.post(url, json=row).json() == row for row in range(100))"
    with scripted(lambda exchange: (time.sleep(0.005), exchange.answer(200, exchange.body))) as server:
        command = script(code, server.url, tmp_path / "new")
        with running(*command) as one, running(*command) as other, running(*command) as third:
            assert [process.wait(60) for process in (one, other, third)] == [0, 0, 0]
    assert sorted(json.loads(hit.body) for hit in server.hits) == list(range(100))


def test_answers_expire_only_when_asked_to(tmp_path):
    with counting() as server:
        ages = [None, "1h", "1ms"]
        texts = [output(*script("print(client.post(url).text)", server.url, tmp_path, replay_age=age)) for age in ages]
    assert texts == ["0\n", "0\n", "1\n"]


@every_client
def test_a_cap_holds_over_all_runs_and_a_replayed_answer_is_free(client, tmp_path):
    code = """
try:
    for row in range(100):
        client.post(url, json={"messages": [{"content": str(row)}], "max_tokens": 100})
except Exception as error:
    print(row, redial_http.stats()["tokens"], redial_http.stats()["usd"], error)
"""
    usage = b'{"usage": {"prompt_tokens": 10, "completion_tokens": 90, "total_tokens": 100}}'
    with scripted(lambda exchange: exchange.answer(200, usage, JSON)) as server:
        for cap, rows in [(590, 5), (590, 5), (790, 7)]:
            told = output(*script(code, server.url, tmp_path, client, max_tokens=cap, price="10/10"))
            assert told == f"{rows} {rows}00 0.00{rows} not sent, since it could take the job over max_tokens={cap}\n"
            assert len(server.hits) == rows


def test_a_full_disk_sends_nothing(tmp_path):
    code = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\nclient.post(url)"
    with counting() as server:
        assert "cannot be written" in run(*script(code, server.url, tmp_path)).stderr
    assert server.hits == []


def test_a_saved_folder_still_answers(tmp_path):
    shutil.copytree(ROOT / "interop/promises/answers-1", tmp_path, dirs_exist_ok=True)
    code = "print(*(client.post(url, json={'ask': 'Hi'}).text for _ in range(2)))"
    assert output(*script(code, "http://127.0.0.1:9/v1/chat", tmp_path)) == "first second\n"


def test_wrapped_clients_let_go_of_all_under_refusals_resets_and_cancels(tmp_path):
    def cut():
        yield b"{"
        raise OSError

    def misbehave(exchange):
        body = random.choice([b"{}", b"{}", [b"{", b"}"], cut(), None])
        if body:
            exchange.answer(random.choice([200, 200, 429, 500]), body, JSON)

    with scripted(misbehave) as server:
        told = output(sys.executable, PEERS / "soak.py", server.url, tmp_path, os.environ.get("SOAK_SECONDS", "5"))
    busy, files, mib = zip(*(map(int, line.split()) for line in told.splitlines()), strict=True)
    assert len(server.hits) > 200 and set(busy) == {0}
    assert files[-1] <= files[1] and mib[-1] <= mib[2] + 10
