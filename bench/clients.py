"""The library, bulk runs and conversion, with nothing refused."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import trafilatura
from markdownify import markdownify

from kit.process import DEBIAN, REDIAL, output
from kit.servers import nginx
from measure import DRIVER, comparison, cost, medians, table


def library(folder: Path) -> str:
    calls, rows = 30_000, []
    (folder / "page").write_text("x" * 1000)
    with nginx(f"root {folder};") as site:

        def rate(client: str) -> float:
            return calls / float(output(DRIVER, client, f"{site.url}/page", calls, 50, env={"WARM_UP": "1"}))

        rows.append(("Calls a second", *medians(lambda: rate("redial"), lambda: rate("reqwest"), 11), "at least 0.97"))
    return comparison("reqwest", rows)


def bulk(folder: Path) -> str:
    pages, out, urls = 20_000, folder / "out", folder / "urls.txt"
    (folder / "page").write_text("x" * 50_000)
    (folder / "small").write_text("x")
    fetch = [REDIAL, "fetch", "--direct", "--input", urls, "--concurrency", 50, "--out-dir", out]

    def rate(*command: object) -> float:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        return pages / cost(*command).seconds

    def peaks(count: int) -> list[str]:
        shutil.rmtree(out)
        urls.write_text("".join(f"{site.url}/small?{number}\n" for number in range(count)))
        return [
            f"{count:,}",
            *(f"{cost(*fetch, *more, timeout=3600).peak_mib:.1f}" for more in [[], ["--resume"]]),
            "under 50",
        ]

    with nginx(f"root {folder};") as site:
        urls.write_text("".join(f"{site.url}/page?{number}\n" for number in range(pages)))
        curl = [
            "curl",
            "--silent",
            "--parallel",
            "--parallel-max",
            50,
            f"{site.url}/page?[1-{pages}]",
            "-o",
            f"{out}/#1",
        ]
        speed = comparison(
            "curl --parallel", [("Pages a second", *medians(lambda: rate(*fetch), lambda: rate(*curl)), "at least 1")]
        )
        memory = table(["URLs", "Peak MiB", "On resuming", "Target"], map(peaks, [100_000, 1_000_000]))
    return f"{speed}\n\n{memory}"


def markdown(folder: Path) -> str:
    manuals = sorted(DEBIAN.glob("usr/share/debian-reference/*.en.html"))
    pages = [manual.read_text() for manual in manuals]
    megabytes = sum(map(len, pages)) / 1e6

    def ours(job: str, *files: Path) -> float:
        return float(output(DRIVER, job, *files))

    def speed(job: str, peer: str, convert: Callable[[str], object], what: str) -> str:
        def theirs() -> float:
            start = time.monotonic()
            for page in pages:
                convert(page)
            return megabytes / (time.monotonic() - start)

        rates = medians(lambda: megabytes / ours(job, *manuals), theirs, 3)
        return comparison(peer, [(f"{what}: MB a second, over {len(pages)} pages", *rates, "at least 5")])

    def grown_to(size: int) -> list[str]:
        page = folder / "page.html"
        page.write_text((pages[0] * (size * 10**6 // len(pages[0]) + 1))[: size * 10**6])
        with nginx(f"root {folder}; default_type text/html;") as site:
            peak = cost(REDIAL, "fetch", "--direct", "--main", f"{site.url}/page.html").peak_mib
        milliseconds = min(ours("main", page) for _ in range(5)) * 1000
        return [f"{size} MB", f"{milliseconds:.0f}", f"{peak:.0f}", f"{peak * 2**20 / page.stat().st_size:.1f}"]

    return "\n\n".join(
        [
            speed("markdown", "markdownify", markdownify, "The whole page"),
            speed("main", "trafilatura", trafilatura.extract, "Main content"),
            table(["One page of", "Milliseconds", "Peak MiB of `fetch --main`", "Times the page"], map(grown_to, [1, 10])),
        ]
    )
