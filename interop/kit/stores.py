"""Real SPARQL servers, and data for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .process import eventually, free_port, output, run, running
from .servers import nginx

# The N-Triples or Turtle file of each graph. Oxigraph takes "" for its default graph.
Graphs = dict[str, Path]


@contextmanager
def oxigraph(graphs: Graphs) -> Iterator[str]:
    port = free_port()
    with TemporaryDirectory() as store:
        for name, file in graphs.items():
            output("oxigraph", "load", "--location", store, "--file", file, *(["--graph", name] if name else []))
        with running("oxigraph", "serve-read-only", "--location", store, "--bind", f"127.0.0.1:{port}", port=port):
            yield f"http://127.0.0.1:{port}/query"


@contextmanager
def virtuoso(graphs: Graphs, cap: int = 10_000) -> Iterator[str]:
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
            yield f"http://127.0.0.1:{http}/sparql"


@contextmanager
def rate_limited(endpoint: str, per_second: int) -> Iterator[str]:
    """The endpoint behind an nginx that refuses with 429 and Retry-After."""
    limit = "limit_req zone=rate burst=2 nodelay; limit_req_status 429; add_header Retry-After 1 always;"
    with nginx(
        f"location /sparql {{ {limit} proxy_pass {endpoint}; proxy_buffering off; proxy_http_version 1.1; }}",
        f"limit_req_zone $server_port zone=rate:1m rate={per_second}r/s;",
    ) as front:
        yield f"{front.url}/sparql"
