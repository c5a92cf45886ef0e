"""Harvests and tables from real Oxigraph, behind an nginx rate limit, and real Virtuoso, capped at 10,000."""

import csv
import json

import pytest

from kit import stores
from kit.process import REDIAL, run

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
def oxigraph(data):
    with stores.oxigraph({GRAPH: data}) as store, stores.rate_limited(store, 5) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def virtuoso(data):
    with stores.virtuoso({GRAPH: data}) as endpoint:
        yield endpoint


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


@pytest.mark.parametrize(("options", "cause"), [([], "stops at 10001 triples"), (["--verify"], "10001 of 200000")])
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


def test_a_select_with_a_limit_above_virtuosos_sorting_limit_gives_all_its_rows(virtuoso, tmp_path):
    result = construct(
        virtuoso, tmp_path, "--select", "select.rq", "--batch-size", 1000, select=SELECT + " LIMIT 20000"
    )
    assert result.returncode == 0, result.stderr
    assert len(set(harvested(tmp_path))) == 100_000


def test_an_undefined_prefix_fails_at_once_in_the_servers_words(virtuoso, tmp_path):
    result = construct(virtuoso, tmp_path, "--select", "select.rq", query="CONSTRUCT WHERE { ?s nowhere:p ?o }")
    assert result.returncode == 1 and "Undefined namespace prefix" in result.stderr, result.stderr
    assert "finer rows" not in result.stderr


def select(endpoint, folder, query, name):
    command = ["select", "--endpoint", endpoint, "--graph", GRAPH, "--query", "-", "--out", folder / name]
    result = run(REDIAL, *command, input="PREFIX d: <http://data.test/> " + query)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    with (folder / name).open(newline="") as file:
        return list(csv.reader(file)) if name.endswith(".csv") else file.read().splitlines()


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_a_table_keeps_its_order_its_slice_and_its_duplicates(server, request, tmp_path):
    endpoint = request.getfixturevalue(server)
    query = "SELECT ?name { ?s d:rank ?rank ; d:name ?name } ORDER BY DESC(?rank) LIMIT 22000 OFFSET 5"
    names = [[f'Naïef "{rank}"\n\\u'] for rank in range(SUBJECTS - 6, SUBJECTS - 22_006, -1)]
    assert select(endpoint, tmp_path, query, "names.csv") == [["name"], *names]

    types = select(endpoint, tmp_path, "SELECT ?type { ?s a ?type }", "types.tsv")
    assert types == ["?type", *["<http://data.test/Thing>"] * SUBJECTS]

    rows = map(json.loads, select(endpoint, tmp_path, "SELECT * { ?s d:rank ?rank }", "ranks.jsonl"))
    assert sorted(int(row["rank"]["value"]) for row in rows) == list(range(SUBJECTS))
