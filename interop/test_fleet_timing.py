"""A fleet keeps time with a Redis that is far away, and with many short processes."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from kit.process import REDIAL, run
from kit.servers import busy_api, nginx, redis


def relay(source, sink, delay):
    with suppress(OSError), source, sink:
        while data := source.recv(65536):
            time.sleep(delay)
            sink.sendall(data)


@contextmanager
def far_away(port, round_trip):
    def accept(listener):
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                far = socket.create_connection(("127.0.0.1", port))
                for ends in [(near, far), (far, near)]:
                    threading.Thread(target=relay, args=(*ends, round_trip / 2), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]


def test_a_redis_that_is_180_ms_away_is_joined():
    with (
        redis() as store,
        far_away(store.port, 0.18) as port,
        nginx("add_header Retry-After 600 always; return 429;") as api,
    ):
        fetch = [REDIAL, "fetch", "--direct", "--json", api.url, "--fleet", f"redis://127.0.0.1:{port}"]
        first, second = run(*fetch), run(*fetch)
    assert "out of reach" not in first.stderr + second.stderr
    assert "gate-shut" in second.stdout


def test_one_shot_runs_side_by_side_never_pass_their_rate(tmp_path):
    with busy_api("steady") as api, ThreadPoolExecutor(16) as pool:
        fetch = [REDIAL, "fetch", "--direct", api.url, "--rate", "10/s", "--fleet", "local"]
        runs = list(pool.map(lambda _: run(*fetch, env={"HOME": str(tmp_path)}), range(60)))
        times = [hit.time for hit in api.hits()]
    assert [it.returncode for it in runs] == [0] * 60
    assert min(last - first for first, last in zip(times, times[10:], strict=False)) >= 1
