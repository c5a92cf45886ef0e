"""Real SPARQL servers, and data for them."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlencode
from urllib.request import Request, urlopen

from .process import eventually, free_port, output, run, running
from .servers import nginx

# The N-Triples or Turtle file of each graph. Oxigraph takes "" for its default graph.
Graphs = dict[str, Path]


@contextmanager
def oxigraph(graphs: Graphs, writable: bool = False) -> Iterator[str]:
    port = free_port()
    with TemporaryDirectory() as store:
        for name, file in graphs.items():
            output("oxigraph", "load", "--location", store, "--file", file, *(["--graph", name] if name else []))
        serve = "serve" if writable else "serve-read-only"
        with running("oxigraph", serve, "--location", store, "--bind", f"127.0.0.1:{port}", port=port):
            yield f"http://127.0.0.1:{port}/query"


@contextmanager
def virtuoso(graphs: Graphs, cap: int = 10_000, writable: bool = False) -> Iterator[str]:
    sql, http = free_port(), free_port()
    allowed = ", ".join(str(file.parent) for file in graphs.values())
    with TemporaryDirectory() as folder:
        Path(folder, "virtuoso.ini").write_text(
            f"[Parameters]\nServerPort = 127.0.0.1:{sql}\nDisableUnixSocket = 1\nDirsAllowed = {allowed}\n"
            f"NumberOfBuffers = 40000\n[HTTPServer]\nServerPort = 127.0.0.1:{http}\nServerThreads = 10\n"
            f"[SPARQL]\nResultSetMaxRows = {cap}\n"
        )
        with running("virtuoso-t", "+foreground", "+configfile", "virtuoso.ini", cwd=folder, port=http):
            isql = ["isql-vt", f"127.0.0.1:{sql}", "dba", "dba"]
            eventually("Virtuoso is ready", lambda: run(*isql, "exec=select 1;").returncode == 0)
            for name, file in graphs.items():
                output(*isql, f"exec=ld_dir('{file.parent}', '{file.name}', '{name}'); rdf_loader_run();")
            if writable:
                output(*isql, "exec=GRANT SPARQL_UPDATE TO \"SPARQL\"; RDF_DEFAULT_USER_PERMS_SET('nobody', 7);")
            yield f"http://127.0.0.1:{http}/sparql"


def update(endpoint: str, text: str) -> None:
    """Edits a store that is writable."""
    urlopen(re.sub("/query$", "/update", endpoint), urlencode({"update": text}).encode(), timeout=60).close()


@contextmanager
def plain_nginx(endpoint: str, rate: str = "") -> Iterator[str]:
    """The endpoint behind nginx's defaults: its own `Server`, and above `rate` a 503 with no hint."""
    limit, zone = ("limit_req zone=rate;", f"limit_req_zone $server_port zone=rate:1m rate={rate};")
    with nginx(f"location /sparql {{ {limit if rate else ''} proxy_pass {endpoint}; }}", zone if rate else "") as front:
        yield f"{front.url}/sparql"


@contextmanager
def relay(
    store: str, cap: int | None = None, relabels: bool = False, before: Callable[[str], object] = len
) -> Iterator[str]:
    """Shows each query to `before`, and cuts N-Triples at `cap` with no sign. If it `relabels`, it
    numbers the blank nodes of each answer, as Fuseki does."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            headers = {name: self.headers[name] for name in ["accept", "content-type"]}
            form = self.rfile.read(int(self.headers["content-length"]))
            before(parse_qs(form.decode())["query"][0])
            with urlopen(Request(store, form, headers)) as answer:
                media_type, body = answer.headers["content-type"], answer.read()
            if "n-triples" in media_type:
                body = b"".join(body.splitlines(keepends=True)[:cap])
                labels: dict[bytes, int] = {}
                if relabels:
                    body = re.sub(rb"_:\w+", lambda label: b"_:b%d" % labels.setdefault(label[0], len(labels)), body)
            self.send_response(200)
            self.send_header("content-type", media_type)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@contextmanager
def rate_limited(endpoint: str, per_second: int) -> Iterator[str]:
    """The endpoint behind an nginx that refuses with 429 and Retry-After."""
    limit = "limit_req zone=rate burst=2 nodelay; limit_req_status 429; add_header Retry-After 1 always;"
    with nginx(
        f"location /sparql {{ {limit} proxy_pass {endpoint}; proxy_buffering off; proxy_http_version 1.1; }}",
        f"limit_req_zone $server_port zone=rate:1m rate={per_second}r/s;",
    ) as front:
        yield f"{front.url}/sparql"
