"""nginx, HAProxy, Redis, the limited API and redial's own servers."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.request import urlopen

from .process import DEBIAN, REDIAL, RELEASE, Process, free_port, running


def get(url: str) -> str:
    with urlopen(url, timeout=60) as response:
        return str(response.read().decode())


@dataclass
class Server:
    process: Process
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


class Hit(NamedTuple):
    time: float
    status: int
    call: str


class BusyApi(Server):
    def hits(self) -> list[Hit]:
        rows = (line.split() for line in get(f"{self.url}/log").splitlines())
        return [Hit(float(time), int(status), call) for time, status, call in rows]


@dataclass
class Served(Server):
    metrics_port: int

    def metrics(self) -> dict[str, float]:
        lines = get(f"http://127.0.0.1:{self.metrics_port}/metrics").splitlines()
        pairs = (line.removeprefix("redial_").split() for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}


@contextmanager
def busy_api(workload: str) -> Iterator[BusyApi]:
    with running(RELEASE / "busy-api", workload, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield BusyApi(process, int(process.stdout.readline().rsplit(":", 1)[1]))


@contextmanager
def nginx(server: str, http: str = "", workers: int = 1, listen: str = "") -> Iterator[Server]:
    """`server` and `http` are the directives for those two blocks, and `listen` has the options of that one."""
    port = free_port()
    with TemporaryDirectory() as folder:
        spools = "".join(f"{kind}_temp_path {folder};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; user root; pid {folder}/pid; worker_processes {workers}; error_log stderr crit;
            events {{ worker_connections 1000; }}
            http {{
                access_log off; sendfile on; keepalive_requests 10000000; {spools} {http}
                types {{ text/html html; application/json json; application/n-triples nt; text/turtle ttl; }}
                server {{ listen 127.0.0.1:{port} {listen}; {server} }}
            }}""")
        with running("nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf", port=port) as process:
            yield Server(process, port)


@contextmanager
def limited_by_nginx(url: str, rate: str) -> Iterator[tuple[Server, Callable[[], int]]]:
    """The nginx that limits the server at `url` to `rate`, and a count of its refusals."""
    with TemporaryDirectory() as folder:
        log = Path(folder, "statuses")
        limit = f"limit_req zone=all burst=20 nodelay; limit_req_status 429; access_log {log} status;"
        http = f"limit_req_zone $server_port zone=all:1m rate={rate}; log_format status $status;"
        with nginx(f"location / {{ {limit} proxy_pass {url}; }}", http) as site:
            yield site, lambda: log.read_text().count("429")


@contextmanager
def behind_nginx(workload: str, rate: str) -> Iterator[tuple[BusyApi, Server, Callable[[], int]]]:
    with busy_api(workload) as api, limited_by_nginx(api.url, rate) as (site, refusals):
        yield api, site, refusals


@contextmanager
def haproxy(rules: str) -> Iterator[Server]:
    """Answers 200 to every request that `rules` let through."""
    port = free_port()
    with TemporaryDirectory() as folder:
        config = Path(folder, "haproxy.cfg")
        config.write_text(f"""
            global
                maxconn 400
            frontend limited
                mode http
                timeout client 30s
                bind 127.0.0.1:{port}
                {rules}
                http-request return status 200 content-type text/plain string page
            \n""")
        libraries = {"LD_LIBRARY_PATH": ":".join(str(it) for it in DEBIAN.glob("usr/lib/*-linux-gnu"))}
        with running("haproxy", "-db", "-f", config, port=port, env=libraries) as process:
            yield Server(process, port)


@contextmanager
def redis(*options: object, port: int | None = None) -> Iterator[Server]:
    port = port or free_port()
    with running("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options, port=port) as process:
        yield Server(process, port)


@contextmanager
def served(*command: object, env: dict[str, str] | None = None) -> Iterator[Served]:
    """`command` ends with the flag that takes the address."""
    port, metrics = free_port(), free_port()
    with running(
        REDIAL, *command, port, "--metrics", metrics, port=metrics, env=env, stderr=subprocess.DEVNULL
    ) as process:
        yield Served(process, port, metrics)
