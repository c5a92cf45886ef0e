"""Ways to measure, and to write down what was measured."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from tempfile import NamedTemporaryFile
from typing import Any

from kit.process import RELEASE, output

DRIVER = RELEASE / "bench-driver"


@dataclass
class Cost:
    seconds: float
    peak_mib: float


def cost(*command: object, **options: Any) -> Cost:
    with NamedTemporaryFile("r") as report:
        start = time.monotonic()
        output(
            "time",
            "--format",
            "%M",
            "--output",
            report.name,
            *command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            **options,
        )
        return Cost(time.monotonic() - start, int(report.read()) / 1024)


def medians(ours: Callable[[], float], theirs: Callable[[], float], rounds: int = 5) -> tuple[float, float]:
    """The two take turns, so that both meet the same noise."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def wrk(url: str, connections: int, seconds: int, *options: object) -> int:
    """The requests that were answered, all of which must have succeeded."""
    report = output("wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", 30, *options, url)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return next(int(line.split()[0]) for line in report.splitlines() if "requests in" in line)


def table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def comparison(peer: str, rows: Iterable[tuple[str, float, float, str]]) -> str:
    """Each row is what was measured, our figure, the peer's, and the target for their ratio."""

    def shown(figure: float) -> str:
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"

    cells = [(what, shown(ours), shown(theirs), f"{ours / theirs:.3g}", target) for what, ours, theirs, target in rows]
    return table(["", "redial", peer, "Ratio", "Target"], cells)
