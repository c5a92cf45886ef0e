"""One large CONSTRUCT from a static server into a file, and a dump of a capped Virtuoso."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from kit import stores
from kit.process import PEERS, REDIAL
from kit.servers import nginx
from measure import Cost, comparison, cost, each, in_turns, table

MILLION = 1_000_000


def statements(triples: int, turtle: bool) -> Iterator[str]:
    def name(local: str) -> str:
        return f"d:{local}" if turtle else f"<http://data.example.org/vocabulary/{local}>"

    if turtle:
        yield "@prefix d: <http://data.example.org/vocabulary/> .\n"
    for number in range(triples // 5):
        subject = name(f"item{number}")
        objects = [
            name("Thing"),
            f'"Item número {number}"@es',
            f'"{number}"^^{name("count")}',
            f'"code-{number:x}"',
            name(f"item{number + 1}"),
        ]
        pairs = [f"{name(f'property{index}')} {value}" for index, value in enumerate(objects)]
        yield f"{subject} " + (" ;\n  " if turtle else f" .\n{subject} ").join(pairs) + " .\n"


def count_lines(folder: Path) -> int:
    with next(folder.iterdir()).open("rb") as file:
        return sum(1 for _ in file)


def sparql(folder: Path) -> str:
    (folder / "all.rq").write_text("CONSTRUCT { ?s ?p ?o } WHERE { ?s ?p ?o }")
    out = folder / "out"
    out.mkdir()

    def harvest(client: str, name: str, triples: int) -> Cost:
        url = f"{site.url}/{name}"
        ours = [REDIAL, "construct", "--endpoint", url, "--query", folder / "all.rq", "--out", out / "all.nt"]
        spent = cost(*(ours if client == "redial" else ["node", PEERS / "lde.js", url, out]))
        if count_lines(out) != triples:
            raise RuntimeError(f"{client} wrote {count_lines(out)} of {triples} triples")
        next(out.iterdir()).unlink()
        return spent

    def publish(name: str, triples: int) -> None:
        with (folder / name).open("w") as file:
            file.writelines(statements(triples, name.endswith(".ttl")))

    rows = []
    with nginx(f"root {folder}; error_page 405 =200 $uri;") as site:
        for title, name in [("N-Triples", "data.nt"), ("Turtle", "data.ttl")]:
            publish(name, MILLION)
            runs = in_turns(partial(harvest, "redial", name, MILLION), partial(harvest, "lde", name, MILLION))
            rows += [
                (f"{title}: triples a second", each(runs, lambda run: MILLION / run.seconds), "at least 5"),
                (f"{title}: CPU seconds", each(runs, lambda run: run.cpu_seconds), ""),
                (f"{title}: peak MiB", each(runs, lambda run: run.peak_mib), "at most 0.125"),
            ]
        publish("data.nt", 10 * MILLION)
        peak = harvest("redial", "data.nt", 10 * MILLION).peak_mib
    return f"{comparison('LDE', rows)}\n\nWith ten million N-Triples, redial's peak is {peak:.1f} MiB."


def dump(folder: Path) -> str:
    graphs = {f"http://data.example.org/{size}": folder / f"{size}.nt" for size in [MILLION // 10, MILLION]}
    for path in graphs.values():
        path.write_text("".join(statements(int(path.stem), turtle=False)))
    (folder / "all.rq").write_text("CONSTRUCT { ?s ?p ?o } WHERE { ?s ?p ?o }")
    out = folder / "out"
    out.mkdir()

    def median(cap: int, *command: object) -> list[Cost]:
        with stores.virtuoso(graphs, cap) as endpoint:
            costs = []
            for graph, path in graphs.items():
                job = [REDIAL, *command, "--endpoint", endpoint, "--graph", graph, "--out", out / "all.nt"]
                costs.append(sorted((cost(*job) for _ in range(3)), key=lambda run: run.seconds)[1])
                if count_lines(out) != int(path.stem):
                    raise RuntimeError(f"{command[0]} wrote {count_lines(out)} of {path.stem} triples")
            return costs

    dumps = median(10_000, "dump")
    singles = median(10 * MILLION, "construct", "--query", folder / "all.rq", "--cap", 0)
    rows = [
        (
            f"{int(path.stem):,}",
            f"{ours.seconds:.2f}",
            f"{one.seconds:.2f}",
            f"{ours.seconds / one.seconds:.2f}",
            f"{ours.peak_mib:.0f}",
        )
        for path, ours, one in zip(graphs.values(), dumps, singles, strict=True)
    ]
    return table(["Triples", "Dump, s", "One uncapped query, s", "Ratio (at most 3)", "Peak MiB (under 128)"], rows)
