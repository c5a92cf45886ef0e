"""Harvests from real Oxigraph, behind an nginx rate limit, and real Virtuoso, capped at 10,000."""

import pytest

from kit.process import REDIAL, eventually, free_port, output, run, running
from kit.servers import nginx

GRAPH = "http://data.test/graph"
SUBJECTS = 40_000
TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"

DESCRIBE = "# every triple of each subject\nconstruct where { ?s ?p ?o }"
SELECT = "PREFIX d: <http://data.test/> SELECT ?s WHERE { ?s a d:Thing }"


def triples(subjects):
    for number in range(subjects):
        subject = f"<http://data.test/thing/{number}>"
        yield f"{subject} {TYPE} <http://data.test/Thing> ."
        yield f'{subject} <http://data.test/name> "Naïef \\"{number}\\"\\n\\\\u"@nl .'
        yield f'{subject} <http://data.test/rank> "{number}"^^<http://www.w3.org/2001/XMLSchema#integer> .'
        yield f'{subject} <http://data.test/code> "c{number}" .'
        yield f"{subject} <http://data.test/next> <http://data.test/thing/{number + 1}> ."


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "things.nt"
    path.write_text("\n".join(triples(SUBJECTS)) + "\n")
    return path


@pytest.fixture(scope="module")
def oxigraph(data, tmp_path_factory):
    store, port = tmp_path_factory.mktemp("oxigraph"), free_port()
    output("oxigraph", "load", "--location", store, "--file", data, "--graph", GRAPH)
    limit = "limit_req zone=rate burst=2 nodelay; limit_req_status 429; add_header Retry-After 1 always;"
    with (
        running("oxigraph", "serve-read-only", "--location", store, "--bind", f"127.0.0.1:{port}", port=port),
        nginx(
            f"location / {{ {limit} proxy_pass http://127.0.0.1:{port}; proxy_buffering off; proxy_http_version 1.1; }}",
            "limit_req_zone $server_port zone=rate:1m rate=5r/s;",
        ) as front,
    ):
        yield f"{front.url}/query"


@pytest.fixture(scope="module")
def virtuoso(data, tmp_path_factory):
    folder, sql, http = tmp_path_factory.mktemp("virtuoso"), free_port(), free_port()
    (folder / "virtuoso.ini").write_text(
        f"[Parameters]\nServerPort = 127.0.0.1:{sql}\nDisableUnixSocket = 1\nDirsAllowed = {data.parent}\n"
        f"NumberOfBuffers = 20000\n[HTTPServer]\nServerPort = 127.0.0.1:{http}\nServerThreads = 10\n"
        "[SPARQL]\nResultSetMaxRows = 10000\n"
    )
    with running("virtuoso-t", "+foreground", "+configfile", "virtuoso.ini", cwd=folder, port=http):
        isql = ["isql-vt", f"127.0.0.1:{sql}", "dba", "dba"]
        eventually("Virtuoso is ready", lambda: run(*isql, "exec=select 1;").returncode == 0)
        output(*isql, f"exec=ld_dir('{data.parent}', '{data.name}', '{GRAPH}'); rdf_loader_run();")
        yield f"http://127.0.0.1:{http}/sparql"


def construct(endpoint, folder, *options, query=DESCRIBE, select=SELECT):
    (folder / "construct.rq").write_text(query)
    (folder / "select.rq").write_text(select)
    command = ["construct", "--endpoint", endpoint, "--graph", GRAPH, "--query", "construct.rq", "--out", "all.nt"]
    return run(REDIAL, *command, *options, cwd=folder)


def harvested(folder):
    return sorted((folder / "all.nt").read_text().splitlines())


def test_oxigraph_behind_a_rate_limit_gives_the_loaded_graph(oxigraph, tmp_path):
    result = construct(oxigraph, tmp_path, "--select", "select.rq", "--batch-size", 1000, "--concurrency", 8)
    assert result.returncode == 0 and "retry-after" in result.stderr, result.stderr
    assert harvested(tmp_path) == sorted(triples(SUBJECTS))


def test_capped_virtuoso_gives_the_loaded_graph_in_halved_batches(virtuoso, tmp_path):
    result = construct(virtuoso, tmp_path, "--select", "select.rq", "--batch-size", 6000, "--page-size", 15_000)
    assert result.returncode == 0 and "halved" in result.stderr, result.stderr
    assert harvested(tmp_path) == sorted(triples(SUBJECTS))


@pytest.mark.parametrize(("options", "cause"), [([], "10001 triples"), (["--verify"], "10001 of 200000")])
def test_a_single_capped_query_fails(virtuoso, tmp_path, options, cause):
    result = construct(virtuoso, tmp_path, *options)
    assert result.returncode == 1 and cause in result.stderr, result.stderr
    assert not (tmp_path / "all.nt").exists()


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_literals_as_values_and_a_count_agree_with(server, request, tmp_path):
    prefix = "PREFIX d: <http://data.test/> "
    query = (
        prefix
        + "CONSTRUCT { ?s a d:Named ; d:label ?name, ?missing } { ?s d:name ?name OPTIONAL { ?s d:none ?missing } }"
    )
    select = prefix + "SELECT ?name { ?s d:name ?name ; d:rank ?rank } ORDER BY DESC(?rank) LIMIT 25"
    options = ["--select", "select.rq", "--page-size", 10, "--verify", "--get"]
    result = construct(request.getfixturevalue(server), tmp_path, *options, query=query, select=select)
    assert result.returncode == 0, result.stderr
    assert len(harvested(tmp_path)) == 50
