"""The library, bulk runs and conversion, with nothing refused."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trafilatura
from markdownify import markdownify

from kit.process import DEBIAN, REDIAL, output
from kit.servers import nginx
from measure import DRIVER, Cost, comparison, cost, each, in_turns, table


def library(folder: Path) -> str:
    calls = 30_000
    (folder / "page").write_text("x" * 1000)
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    names = ["-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    output("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, "-keyout", key, "-out", certificate)
    server = f"root {folder}; ssl_certificate {certificate}; ssl_certificate_key {key};"

    def measure(client: str, url: str) -> list[float]:
        figures = output(DRIVER, client, url, calls, 50, env={"WARM_UP": "1", "SSL_CERT_FILE": str(certificate)})
        return [float(seconds) for seconds in figures.split()]

    rows = []
    for what, scheme, listen in [("Plain", "http", ""), ("TLS", "https", "ssl"), ("HTTP/2", "https", "ssl http2")]:
        with nginx(server, listen=listen) as site:
            url = f"{scheme}://127.0.0.1:{site.port}/page"
            runs = in_turns(partial(measure, "redial", url), partial(measure, "reqwest", url), 7)
        rows.append((f"{what}: calls a second", each(runs, lambda run: calls / run[0]), "at least 1"))
        rows.append((f"{what}: CPU µs a call", each(runs, lambda run: run[1] / calls * 1e6), "at most 1"))
    return comparison("reqwest", rows)


def fetch_all(folder: Path) -> list[object]:
    return [REDIAL, "fetch", "--direct", "--input", folder / "urls", "--concurrency", 50, "--out-dir", folder / "out"]


def bulk(folder: Path) -> str:
    pages, out = 20_000, folder / "out"
    (folder / "page").write_text("x" * 50_000)

    def afresh(*command: object) -> Cost:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        return cost(*command)

    with nginx(f"root {folder};") as site:
        (folder / "urls").write_text("".join(f"{site.url}/page?{number}\n" for number in range(pages)))
        curl = ["curl", "--silent", "--parallel", "--parallel-max", 50, f"{site.url}/page?[1-{pages}]"]
        runs = in_turns(lambda: afresh(*fetch_all(folder)), lambda: afresh(*curl, "-o", f"{out}/#1"))
    rows = [
        ("Pages a second", each(runs, lambda run: pages / run.seconds), "at least 1.1"),
        ("CPU seconds", each(runs, lambda run: run.cpu_seconds), "at most 1.2"),
    ]
    return comparison("curl --parallel", rows)


def million(folder: Path) -> str:
    def peaks(count: int) -> list[str]:
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "urls").write_text("".join(f"{site.url}/?{number}\n" for number in range(count)))
        runs = (cost(*fetch_all(folder), *more, timeout=3600) for more in [[], ["--resume"]])
        return [f"{count:,}", *(f"{run.peak_mib:.1f}" for run in runs), "under 50"]

    with nginx("return 200 x;") as site:
        return table(["URLs", "Peak MiB", "On resuming", "Target"], map(peaks, [100_000, 1_000_000]))


def markdown(folder: Path) -> str:
    manuals = sorted(DEBIAN.glob("usr/share/debian-reference/*.en.html"))
    pages = [manual.read_text() for manual in manuals]
    megabytes = sum(map(len, pages)) / 1e6

    def ours(job: str, *files: Path) -> float:
        return float(output(DRIVER, job, *files).split()[0])

    def speed(job: str, peer: str, convert: Callable[[str], object], what: str) -> str:
        def theirs() -> float:
            start = time.monotonic()
            for page in pages:
                convert(page)
            return megabytes / (time.monotonic() - start)

        rates = in_turns(lambda: megabytes / ours(job, *manuals), theirs, 3)
        return comparison(peer, [(f"{what}: MB a second, over {len(pages)} pages", rates, "at least 5")])

    def grown_to(size: int, kind: str, start: str, piece: str) -> list[str]:
        page = folder / "page.html"
        page.write_text((start + piece * (size * 10**6 // len(piece) + 1))[: size * 10**6])
        with nginx(f"root {folder}; default_type text/html;") as site:
            peak = cost(REDIAL, "fetch", "--direct", "--main", f"{site.url}/page.html").peak_mib
        milliseconds = min(ours("main", page) for _ in range(5)) * 1000
        return [
            f"{size} MB of {kind}",
            f"{milliseconds:.0f}",
            f"{peak:.0f}",
            f"{peak * 2**20 / page.stat().st_size:.1f}",
        ]

    row = '<tr><td>12</td><td>ab</td><td><a href="/x">c</a></td></tr>'
    large = [(1, "a manual", "", pages[0]), (10, "a manual", "", pages[0]), (10, "short cells", "<table>", row)]
    return "\n\n".join(
        [
            speed("markdown", "markdownify", markdownify, "The whole page"),
            speed("main", "trafilatura", trafilatura.extract, "Main content"),
            table(
                ["One page of", "Milliseconds", "Peak MiB of `fetch --main`", "Times the page"],
                (grown_to(*page) for page in large),
            ),
        ]
    )
