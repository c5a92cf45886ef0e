"""Processes that share a real Redis act as one client, and lose nothing without it."""

import json
import re
import signal
import time
from contextlib import ExitStack

from kit.fleet import CALLS_EACH, four_runs
from kit.mcp_wire import CANCEL, SCRAPE, post
from kit.process import REDIAL, ROOT, eventually, free_port, output, run
from kit.servers import busy_api, nginx, redis, served

# A little less than the steady workload takes for a request.
STEADY_WORK = 0.19


def url_of(store):
    return f"redis://127.0.0.1:{store.port}"


def all_served(records):
    return all(len(own) == CALLS_EACH and all(record["ok"] for record in own) for own in records)


def test_four_processes_share_one_limit_and_none_is_starved(tmp_path):
    with redis() as store:
        outcome = four_runs(url_of(store), tmp_path)
    assert all_served(outcome.records)
    assert len(outcome.hits) <= 1.15 * 4 * CALLS_EACH
    first_half = [hit.call[1] for hit in outcome.hits[: len(outcome.hits) // 2] if hit.status == 200]
    assert min(map(first_half.count, "0123")) >= 0.15 * len(first_half)


def test_the_slots_of_a_killed_process_come_back(tmp_path):
    with redis() as store:
        outcome = four_runs(url_of(store), tmp_path, lambda runs: runs[0].kill())
    assert all_served(outcome.records[1:])
    served_times = [hit.time for hit in outcome.hits if hit.status == 200]
    assert len(outcome.hits) <= 1.15 * len(served_times)
    late = [at for at in served_times if at > 6]
    assert max(sum(start <= at < start + 0.19 for at in late) for start in late) == 10


def test_a_stalled_and_then_restarted_redis_loses_no_call(tmp_path):
    with ExitStack() as stack:
        store = stack.enter_context(redis())

        def disturb(_):
            store.process.send_signal(signal.SIGSTOP)
            time.sleep(1.5)
            store.process.kill()
            store.process.wait()
            stack.enter_context(redis(port=store.port))

        outcome = four_runs(url_of(store), tmp_path, disturb)
    assert all_served(outcome.records)
    assert [(notes.count("out of reach"), notes.count("is back")) for notes in outcome.notes] == [(1, 1)] * 4


def test_one_shot_runs_share_a_pause_over_tls_and_no_secret_is_stored(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    output(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=fleet",
        *extensions,
        "-keyout",
        key,
        "-out",
        certificate,
    )
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with (
        redis(*tls, "--requirepass", "PASSWORD") as store,
        nginx("add_header Retry-After 600 always; return 429;") as api,
    ):
        env = {"REDIAL_FLEET": f"rediss://:PASSWORD@127.0.0.1:{port}", "SSL_CERT_FILE": str(certificate)}
        first, second = (
            run(REDIAL, "fetch", "--direct", "--json", api.url, "-H", "X-API-Key: CANARY", env=env) for _ in range(2)
        )
        login = ["-a", "PASSWORD"]
        [name] = ask(store, *login, "keys", "*").split()
        assert name.startswith("redial:v1:gate:") and int(ask(store, *login, "ttl", name)) > 0
        assert "CANARY" not in ask(store, *login, "hgetall", name)
    assert '"fate":"refused"' in first.stdout and "fleet" not in first.stderr
    assert '"stop":"gate-shut","attempts":[]' in second.stdout


def test_a_wrong_password_is_a_warning_that_does_not_show_it():
    with redis("--requirepass", "right") as store, busy_api("steady") as api:
        result = run(REDIAL, "fetch", "--direct", api.url, "--fleet", f"redis://:CANARY@127.0.0.1:{store.port}")
    assert (result.returncode, result.stderr.count("out of reach")) == (0, 1)
    assert "CANARY" not in result.stderr


def test_a_cancel_on_one_replica_stops_the_call_on_another():
    with redis() as store, busy_api("hang") as api:
        env = {"ZENROWS_API_BASE": api.url, "REDIAL_FLEET": url_of(store)}
        with served("mcp", "--http", env=env) as one, served("mcp", "--http", env=env) as other:
            subscribers = ["redis-cli", "-p", store.port, "pubsub", "numsub", "redial:v1:cancel"]
            eventually("both listen for cancels", lambda: output(*subscribers).split()[1] == "2")
            with post(one.port, SCRAPE) as call:
                eventually("the request is in", api.hits)
                with post(other.port, CANCEL):
                    assert b"text/event-stream" in call.recv(1000)
                    eventually("the request is dropped", lambda: one.metrics()["in_flight"] == 0)


def ask(store, *words):
    return output("redis-cli", "-p", store.port, *words).strip()


def bulk(folder, urls, *options):
    (folder / "urls.txt").write_text("".join(f"{url}\n" for url in urls))
    return run(REDIAL, "fetch", "--direct", "--input", folder / "urls.txt", *options)


def test_the_concurrency_holds_over_many_sites_and_a_call_costs_few_trips(tmp_path):
    with redis() as store, busy_api("steady") as api:
        # Each key has a gate of its own, as each site has.
        urls = [f"{api.url}/{call}?apikey={call % 100}" for call in range(200)]
        assert bulk(tmp_path, urls, "-c", 5, "--fleet", url_of(store)).returncode == 0
        trips = int(re.search(r"cmdstat_evalsha:calls=(\d+)", ask(store, "info", "commandstats"))[1])
        times = [hit.time for hit in api.hits()]
    print(f"{trips / 200:.2f} trips a call")
    assert max(sum(start <= at < start + STEADY_WORK for at in times) for start in times) == 5
    assert trips <= 3 * 200


def test_a_connection_that_redis_has_closed_is_made_again_before_the_next_call():
    with redis("--timeout", 1) as store, nginx("add_header Retry-After 600 always; return 429;") as api:
        env = {"REDIAL_FLEET": url_of(store)}
        with served("proxy", "--upstream", api.url, "--listen", env=env) as proxy:
            run("curl", "--silent", f"{proxy.url}/?apikey=another")
            eventually("Redis hangs up", lambda: len(ask(store, "client", "list").splitlines()) == 1)
            run(REDIAL, "fetch", "--direct", api.url, env=env)
            assert "redial-attempts: 0" in output("curl", "--silent", "--include", proxy.url)


def test_without_redis_each_process_takes_a_share_of_a_stated_limit(tmp_path):
    with redis() as store:
        outcome = four_runs(url_of(store), tmp_path, lambda _: store.process.kill(), "stated-slots")
    assert all_served(outcome.records)
    assert sum(hit.status != 200 for hit in outcome.hits if hit.time > 4) == 0


def test_a_state_that_is_not_understood_is_left_alone_and_its_pause_is_kept():
    with redis() as store, nginx("add_header Retry-After 600 always; return 429;") as api:
        fetch = [REDIAL, "fetch", "--direct", "--json", api.url, "--fleet", url_of(store)]
        run(*fetch)
        name = ask(store, "keys", "*")
        state = ask(store, "hget", name, "state").replace("had_outage", "renamed")
        ask(store, "hset", name, "state", state)
        result = run(*fetch)
        assert ask(store, "hget", name, "state") == state
    assert json.loads(result.stdout)["attempts"] == [] and "does not understand" in result.stderr


def test_the_user_in_the_manual_can_do_all_that_a_fleet_needs():
    [rule] = re.findall(r"^ACL SETUSER .*", (ROOT / "docs/fleet.md").read_text(), re.MULTILINE)
    with redis() as store, busy_api("steady") as api:
        assert ask(store, *rule.split()) == "OK"
        env = {"ZENROWS_API_BASE": api.url, "ZENROWS_FETCH_RETRIES": "1"}
        fleet = f"redis://redial:PASSWORD@127.0.0.1:{store.port}/1"
        with served("mcp", "--fleet", fleet, "--http", env=env) as server:
            eventually("it listens", lambda: ask(store, "pubsub", "numsub", "redial:v1:cancel").endswith("1"))
            for message in [SCRAPE, CANCEL]:
                with post(server.port, message) as call:
                    call.recv(1000)
        assert ask(store, "-n", 1, "keys", "*") and not ask(store, "acl", "log")
