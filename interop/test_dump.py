"""Dumps and blank nodes, on real Oxigraph and on real Virtuoso with its cap, behind a rate limit."""

import gzip
import re
import subprocess

import pyoxigraph as ox
import pytest

from kit import stores
from kit.process import REDIAL, eventually, run, running

BOOKS, NOTES = "http://data.test/books", "http://data.test/notes?a=1&b=é"
PREFIXES = "@prefix d: <http://data.test/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .\n"
DESCRIBE = "PREFIX d: <http://data.test/> CONSTRUCT WHERE { ?s ?p ?o }"


def books(count):
    for n in range(count):
        yield f'd:book{n} a d:Book ; d:title "Naïef \\"{n}\\"\\n"@nl-be ; d:by [ d:name "a{n}" ; d:at [ d:city "c{n}" ] ] .'


def oddities(wide, deep):
    yield from (f'd:wide d:has "{n}" .' for n in range(wide))
    yield "d:deep d:has " + "".join(f"[ d:level {n} ; d:has " for n in range(deep)) + "d:bottom" + " ]" * deep + " ."
    yield "d:list d:items (" + " ".join(f'"item {n}"' for n in range(300)) + ' ("inner" [ d:name "in a list" ]) ) .'
    yield '[] d:name "root" ; d:has [ d:name "under the root" ] . d:bare d:has [] .'
    yield "<http://data.test/ü/a%20b?x=(1)&y=*#f'> <urn:p:é> <mailto:a@data.test> ."
    yield 'd:typed d:has 52.370215712345e0, "2024-02-29"^^xsd:date, 1.5, "x"^^d:own, "文"@zh-yue, "" .'


def write(path, statements):
    path.write_text(PREFIXES + "\n".join(statements) + "\n")
    return path


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    return {BOOKS: write(folder / "books.ttl", books(4000)), NOTES: write(folder / "notes.ttl", oddities(12_000, 40))}


@pytest.fixture(scope="module")
def oxigraph(graphs):
    with stores.oxigraph(graphs) as store, stores.rate_limited(store, 10) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def virtuoso(graphs):
    with stores.virtuoso(graphs) as store, stores.rate_limited(store, 10) as endpoint:
        yield endpoint


def canonical(quads):
    """A store gives numbers one spelling, and canonicalizing gives blank nodes one labelling."""
    store = ox.Store()
    store.extend(quads)
    dataset = ox.Dataset(store)
    dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
    return set(map(str, dataset))


def loaded(graphs):
    return canonical(
        ox.Quad(*quad.triple, ox.NamedNode(name) if name else None)
        for name, file in graphs.items()
        for quad in ox.parse(path=file, rename_blank_nodes=True)
    )


def dumped(path):
    """Virtuoso also holds graphs of its own."""
    quads = list(ox.parse(gzip.decompress(path.read_bytes()), ox.RdfFormat.N_QUADS))
    ours = [it for it in quads if it.graph_name == ox.DefaultGraph() or "data.test" in it.graph_name.value]
    assert len(set(ours)) == len(ours)
    return canonical(ours)


def dump(endpoint, folder):
    return [REDIAL, "dump", "--endpoint", endpoint, "--out", folder / "all.nq.gz", "--resume"]


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_a_dump_is_what_the_store_holds(server, graphs, request, tmp_path):
    result = run(*dump(request.getfixturevalue(server), tmp_path))
    assert result.returncode == 0, result.stderr
    assert dumped(tmp_path / "all.nq.gz") == loaded(graphs)


def kill_after(command, folder, entries):
    checkpoint = folder / "all.nq.gz.checkpoint"
    with running(*command, "--rate", "5/s", stderr=subprocess.DEVNULL) as process:
        eventually("it has got that far", lambda: checkpoint.exists() and checkpoint.read_text().count("\n") > entries)
        process.kill()
    assert not (folder / "all.nq.gz").exists()


@pytest.mark.parametrize(("server", "kills"), [("oxigraph", [1]), ("virtuoso", [2, 5, 9])])
def test_a_dump_is_whole_after_kills(server, kills, graphs, request, tmp_path):
    command = [*dump(request.getfixturevalue(server), tmp_path), "--graph", NOTES, "--graph", BOOKS]
    for entries in kills:
        kill_after(command, tmp_path, entries)
    result = run(*command)
    assert result.returncode == 0 and "anew" not in result.stderr, result.stderr
    assert dumped(tmp_path / "all.nq.gz") == loaded(graphs)
    assert [file.name for file in tmp_path.iterdir()] == ["all.nq.gz"]


def relabelling(store, cap):
    return stores.relay(store, cap, relabels=True)


def test_blank_nodes_are_whole_from_a_server_with_no_stable_labels(tmp_path):
    graphs = {
        BOOKS: write(tmp_path / "a.ttl", books(400)),
        "": write(tmp_path / "b.ttl", [*oddities(1200, 12), *books(150)]),
    }
    with stores.oxigraph(graphs) as store, relabelling(store, 1000) as endpoint:
        kill_after(dump(endpoint, tmp_path), tmp_path, 4)
        result = run(*dump(endpoint, tmp_path))
    assert result.returncode == 0, result.stderr
    assert dumped(tmp_path / "all.nq.gz") == loaded(graphs)


@pytest.mark.parametrize(
    ("statements", "numbers"),
    [
        (
            [f"d:s{n} d:has [ d:has _:shared ] . _:shared d:name 1 ." for n in range(600)],
            "where the endpoint counts 1201",
        ),
        (["d:s d:items (" + " 1" * 600 + ") ."], "of the 1201 triples"),
    ],
)
def test_what_cannot_be_whole_fails_with_numbers(statements, numbers, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    with stores.oxigraph({BOOKS: write(tmp_path / "a.ttl", statements)}) as store, relabelling(store, 1000) as endpoint:
        result = run(*dump(endpoint, out))
    assert result.returncode == 1 and numbers in result.stderr and "anew in each answer" in result.stderr, result.stderr
    assert not list(out.iterdir())


def construct(endpoint, folder, select, *options, query=DESCRIBE):
    (folder / "q.rq").write_text(query)
    (folder / "s.rq").write_text(f"PREFIX d: <http://data.test/> {select}")
    command = ["construct", "--endpoint", endpoint, "--graph", BOOKS, "-q", "q.rq", "-o", "all.ttl"]
    return run(REDIAL, *command, *(["-s", "s.rq", "--batch-size", 1000] if select else []), *options, cwd=folder)


def triples(path):
    return canonical(ox.parse(path=path))


def test_the_advice_of_each_message_leads_to_the_whole_graph(virtuoso, graphs, tmp_path):
    capped = construct(virtuoso, tmp_path, "")
    assert capped.returncode == 1 and "--select" in capped.stderr, capped.stderr
    blank = construct(virtuoso, tmp_path, "SELECT DISTINCT ?s { ?s ?p ?o }")
    assert blank.returncode == 1 and "redial dump" in blank.stderr and "--skip-invalid" not in blank.stderr
    skipping = construct(virtuoso, tmp_path, "SELECT DISTINCT ?s { ?s ?p ?o }", "--skip-invalid", "--verify")
    assert re.search("warning: rows with a blank node.*: 8000", skipping.stderr), skipping.stderr

    assert run(REDIAL, "dump", "--endpoint", virtuoso, "--graph", BOOKS, "-o", tmp_path / "all.ttl").returncode == 0
    assert triples(tmp_path / "all.ttl") == triples(graphs[BOOKS])


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_a_harvest_warns_of_empty_blank_nodes_until_it_goes_deep_enough(server, graphs, request, tmp_path):
    endpoint, select = request.getfixturevalue(server), "SELECT ?s { ?s a ?type }"
    for depth in [0, 1]:
        result = construct(endpoint, tmp_path, select, "--blank-nodes", depth)
        assert re.search("warning: blank nodes left empty.*: 4000", result.stderr), result.stderr
    result = construct(endpoint, tmp_path, select, "--blank-nodes", 2, "--bind", "type=<http://data.test/Book>")
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    assert triples(tmp_path / "all.ttl") == triples(graphs[BOOKS])
    assert f"{len(triples(graphs[BOOKS]))} triples in" in result.stderr
    assert "d:book7 " in (tmp_path / "all.ttl").read_text()


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_blank_nodes_are_followed_from_each_object_within_the_querys_limit(server, request, tmp_path):
    query = "PREFIX d: <http://data.test/> CONSTRUCT WHERE { ?s d:title ?title ; d:by ?author } LIMIT 10"
    result = construct(request.getfixturevalue(server), tmp_path, "", "--blank-nodes", 3, "--verify", query=query)
    assert result.returncode == 0 and len(triples(tmp_path / "all.ttl")) == 50, result.stderr


def test_typed_rows_go_back_as_they_came_or_with_a_warning(tmp_path):
    data = write(tmp_path / "a.ttl", ['d:a d:p "s"^^xsd:string . d:b d:p "s" . d:c d:p "x"@en-GB, 52.370215712345e0 .'])
    with stores.virtuoso({BOOKS: data}) as endpoint:
        result = construct(endpoint, tmp_path, "SELECT ?o { ?s ?p ?o }")
    assert re.search("warning: rows with a floating-point number.*: 1", result.stderr), result.stderr
    assert {it.split()[0][-2] for it in triples(tmp_path / "all.ttl")} == {"a", "b", "c"}


def select(endpoint, folder, query):
    (folder / "s.rq").write_text(f"PREFIX d: <http://data.test/> {query}")
    return run(REDIAL, "select", "--endpoint", endpoint, "--query", folder / "s.rq")


@pytest.mark.parametrize("server", ["oxigraph", "virtuoso"])
def test_values_after_a_select_choose_its_rows(server, request, tmp_path):
    query = "SELECT ?s { GRAPH ?g { ?s a d:Book } } VALUES ?s { d:book1 d:book2 }"
    result = select(request.getfixturevalue(server), tmp_path, query)
    assert (len(result.stdout.splitlines()), "warning" in result.stderr) == (3, False), result.stderr


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("SELECT ?o { d:wide d:has ?o } ORDER BY RAND()", "differ from page to page"),
        ("SELECT ?o STR(?o) { d:wide d:has ?o }", "needs a name"),
    ],
)
def test_a_select_that_cannot_be_paged_fails(query, advice, virtuoso, tmp_path):
    result = select(virtuoso, tmp_path, query)
    assert (result.returncode, result.stdout, advice in result.stderr) == (1, "", True), result.stderr


def test_strings_that_virtuoso_holds_twice_and_numbers_that_it_rounds(tmp_path):
    twins = (f'd:s{n} d:p "v{n}", "v{n}"^^xsd:string .' for n in range(12_000))
    with stores.virtuoso({BOOKS: write(tmp_path / "a.ttl", [*twins, "d:a d:n 52.370215712345e0 ."])}) as endpoint:
        result = run(*dump(endpoint, tmp_path), "--graph", BOOKS)
        assert result.returncode == 0 and len(dumped(tmp_path / "all.nq.gz")) == 12_001, result.stderr
        assert "rounded" in select(endpoint, tmp_path, "SELECT ?n { ?s d:n ?n }").stderr
        assert "rounded" in construct(endpoint, tmp_path, "SELECT ?s { ?s d:n ?n }").stderr
