"""Real stores as they are deployed: behind plain nginx, with many graphs, and with a writer at work."""

import itertools
import threading
from contextlib import contextmanager

import pyoxigraph as ox
import pytest

from kit import stores
from kit.process import REDIAL, run

GRAPH, DATA = "http://data.test/graph", "http://data.test/"
ALL = "CONSTRUCT WHERE { ?s ?p ?o }"


def line(number):
    return f'<{DATA}s{number}> <{DATA}p> "{number}" .'


def write(path, lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def lines_in(path):
    lines = path.read_text().splitlines()
    assert len(set(lines)) == len(lines)
    return set(lines)


def construct(endpoint, folder, query, *options):
    command = ["construct", "--endpoint", endpoint, "--graph", GRAPH, "-q", "-", "-o", folder / "all.nt"]
    return run(REDIAL, *command, *options, input=query)


def dump(endpoint, out, *options):
    return run(REDIAL, "dump", "--endpoint", endpoint, "--out", out, *options)


@pytest.fixture(scope="module")
def virtuoso(tmp_path_factory):
    data = write(tmp_path_factory.mktemp("data") / "a.nt", map(line, range(6000)))
    with stores.virtuoso({GRAPH: data}, cap=5000, writable=True) as store:
        yield store


@pytest.mark.parametrize("template", ["?s ?p ?o", "[] ?p ?o"])
def test_a_cap_is_found_behind_nginx(virtuoso, template, tmp_path):
    with stores.plain_nginx(virtuoso) as endpoint:
        result = construct(endpoint, tmp_path, f"CONSTRUCT {{ {template} }} WHERE {{ ?s ?p ?o }}")
    assert result.returncode == 1 and "5001 triples" in result.stderr, result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("template", ["?s ?p ?o", "[] ?p ?o"])
def test_a_round_size_that_is_no_cap_passes(virtuoso, template, tmp_path):
    query = f"CONSTRUCT {{ {template} }} WHERE {{ {{ SELECT * {{ ?s ?p ?o }} ORDER BY ?s LIMIT 1001 }} }}"
    with stores.plain_nginx(virtuoso) as endpoint:
        result = construct(endpoint, tmp_path, query)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    assert len(lines_in(tmp_path / "all.nt")) == 1001


def test_batches_are_halved_behind_nginx_and_like_ones_are_not_each_counted(virtuoso, tmp_path):
    select, queries = write(tmp_path / "s.rq", ["SELECT ?s { ?s ?p ?o }"]), []
    twice = "CONSTRUCT { ?s ?p ?o ; <urn:q> ?o } WHERE { ?s ?p ?o }"
    with stores.relay(virtuoso, before=queries.append) as relay, stores.plain_nginx(relay) as endpoint:
        for size, most_counts in [(3000, 4), (250, 3)]:
            queries.clear()
            result = construct(endpoint, tmp_path, twice, "--select", select, "--batch-size", size)
            assert result.returncode == 0 and len(lines_in(tmp_path / "all.nt")) == 12_000, result.stderr
            assert sum("COUNT" in query for query in queries) <= most_counts


def test_rounding_is_told_behind_nginx(virtuoso, tmp_path):
    pattern = "{ VALUES ?n { 52.370215712345e0 } }"
    with stores.plain_nginx(virtuoso) as endpoint:
        assert "rounded" in construct(endpoint, tmp_path, f"CONSTRUCT {{ <a:s> <a:p> ?n }} WHERE {pattern}").stderr
        assert (
            "rounded" in run(REDIAL, "select", "--endpoint", endpoint, "-q", "-", input=f"SELECT ?n {pattern}").stderr
        )


def test_a_dump_and_a_harvest_finish_at_thirty_queries_a_minute(tmp_path):
    data, select = write(tmp_path / "a.nt", map(line, range(4))), write(tmp_path / "s.rq", ["SELECT ?s { ?s ?p ?o }"])
    quick = ["--retry-max-wait", "300ms"]
    with stores.oxigraph({GRAPH: data}) as store:
        with stores.plain_nginx(store, "30r/m") as endpoint:
            dumped = dump(endpoint, tmp_path / "dump.nt", "--graph", GRAPH, *quick)
        with stores.plain_nginx(store, "30r/m") as endpoint:
            harvested = construct(endpoint, tmp_path, ALL, "--select", select, "--batch-size", 2, *quick)
    assert (dumped.returncode, harvested.returncode) == (0, 0), dumped.stderr + harvested.stderr
    assert lines_in(tmp_path / "dump.nt") == lines_in(tmp_path / "all.nt") == lines_in(data)


@contextmanager
def capped(server, request, graphs):
    """A writable store, and the same with a cap of 5,000 at most."""
    if server == "virtuoso":
        store = request.getfixturevalue("virtuoso")
        for name, lines in graphs.items():
            for start in range(0, len(lines), 500):
                insert(store, {name: lines[start : start + 500]})
        yield store, None
    else:
        folder = request.getfixturevalue("tmp_path")
        files = {name: write(folder / f"{at}.nt", lines) for at, (name, lines) in enumerate(graphs.items())}
        with stores.oxigraph(files, writable=True) as store:
            yield store, 1000


def insert(store, graphs, verb="INSERT"):
    quads = " ".join(f"GRAPH <{name}> {{ {' '.join(lines)} }}" for name, lines in graphs.items())
    stores.update(store, f"{verb} DATA {{ {quads} }}")


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_an_edit_after_the_first_page_hides_no_other_triple(server, request, tmp_path):
    graph, lines, gone = f"{DATA}edited", [line(n) for n in range(12_000)], []

    def edit(query):
        if " OFFSET " in query and not query.endswith(" OFFSET 0") and not gone:
            first = f"CONSTRUCT {{ ?s ?p ?o }} {{ VALUES ?p {{ <{DATA}p> }} GRAPH <{graph}> {{ ?s ?p ?o }} }} LIMIT 1"
            gone.append(run(REDIAL, "construct", "--endpoint", store, "-q", "-", input=first).stdout.strip())
            insert(store, {graph: gone}, "DELETE")
            insert(store, {graph: [line(-1)]})

    with capped(server, request, {graph: lines}) as (store, cap), stores.relay(store, cap, before=edit) as endpoint:
        result = dump(endpoint, tmp_path / "all.nt", "--graph", graph, "-c", 1)
    assert result.returncode == 0 and gone[0] in lines, result.stderr
    assert set(lines) - lines_in(tmp_path / "all.nt") <= set(gone)


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_a_dump_has_all_that_a_busy_writer_leaves_alone(server, request, tmp_path):
    graph, lines, gone, stop = f"{DATA}busy", [line(n) for n in range(12_000)], set(), threading.Event()

    def keep_writing():
        for number in itertools.takewhile(lambda _: not stop.wait(0.02), range(1, 1000)):
            gone.add(old := lines[number * 7919 % len(lines)])
            insert(store, {graph: [old]}, "DELETE")
            insert(store, {graph: [line(-number)]})

    with capped(server, request, {graph: lines}) as (store, cap), stores.relay(store, cap) as relay:
        writer = threading.Thread(target=keep_writing)
        with stores.plain_nginx(relay) as endpoint:
            writer.start()
            result = dump(endpoint, tmp_path / "all.nt", "--graph", graph)
            stop.set()
            writer.join()
    assert result.returncode == 0 and len(gone) > 2, result.stderr
    assert set(lines) - lines_in(tmp_path / "all.nt") <= gone


def test_an_edit_among_blank_nodes_with_no_stable_labels_fails_the_dump(tmp_path):
    data = write(tmp_path / "a.ttl", (f"<{DATA}s{n}> <{DATA}p> [ <{DATA}q> {n} ] ." for n in range(700)))
    swap = f"DELETE WHERE {{ <{DATA}s1> ?p ?b . ?b ?q ?o }}; INSERT DATA {{ <{DATA}new> <{DATA}p> [ <{DATA}q> 0 ] }}"

    def edit(query):
        if "OFFSET 100 " in query:
            stores.update(store, swap)

    with stores.oxigraph({"": data}, writable=True) as store, stores.relay(store, 1000, True, edit) as endpoint:
        result = dump(endpoint, tmp_path / "all.nt")
    assert result.returncode == 1 and "have changed during the dump" in result.stderr, result.stderr


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_many_small_graphs_take_few_requests(server, request, tmp_path):
    double = '"52.370215712345"^^<http://www.w3.org/2001/XMLSchema#double>'
    graphs = {f"{DATA}small/{n}/é": [line(0), f'<{DATA}s> <{DATA}é#{n % 7}> "{n}"@nl .'] for n in range(3000)}
    graphs[f"{DATA}small/number"] = [f"<{DATA}s> <{DATA}n> {double} ."]
    unwanted, queries = f"{DATA}small/7/é", []
    with capped(server, request, {}) as (store, cap), stores.relay(store, cap, before=queries.append) as endpoint:
        for names in (list(graphs)[at : at + 200] for at in range(0, len(graphs), 200)):
            insert(store, {name: graphs[name] for name in names})
        result = dump(endpoint, tmp_path / "all.nq", "--skip-graph", unwanted)
    assert result.returncode == 0 and len(queries) < 60, (len(queries), result.stderr)
    quads = {str(it) for it in ox.parse(path=tmp_path / "all.nq") if "/small/" in str(it.graph_name)}
    assert quads == {f"{it[:-2]} <{name}>" for name, lines in graphs.items() if name != unwanted for it in lines}


def test_a_union_is_told_and_an_emptied_store_replaces_no_file(tmp_path):
    data, out = write(tmp_path / "a.nt", [line(1)]), tmp_path / "all.nq"
    with stores.oxigraph({"": data, GRAPH: data}, writable=True) as store:
        assert "taken for their union" in dump(store, out, "--min-triples", 1).stderr
        stores.update(store, "CLEAR ALL")
        result = dump(store, out, "--min-triples", 1)
    assert result.returncode == 1 and "at least 1 are required" in result.stderr, result.stderr
    assert len(lines_in(out)) == 1


def test_rdf_12_is_named_and_not_retried(tmp_path):
    for term in ["<<( <a:s> <a:p> <a:o> )>>", '"x"@ar--rtl']:
        with stores.oxigraph({GRAPH: write(tmp_path / "a.nt", [f"<a:s> <a:p> {term} ."])}) as store:
            table = ["select", "--endpoint", store, "--graph", GRAPH, "-q", "-"]
            for result in [dump(store, tmp_path / "all.nq"), run(REDIAL, *table, input="SELECT * { ?s ?p ?o }")]:
                assert result.returncode == 1 and "RDF 1.2" in result.stderr, result.stderr
                assert "retrying" not in result.stderr
