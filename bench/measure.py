"""Ways to measure, and to write down what was measured."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

from kit.process import RELEASE, output

DRIVER = RELEASE / "bench-driver"

T = TypeVar("T")

# Our figure and the peer's, for each round.
Pairs = list[tuple[float, float]]


@dataclass
class Cost:
    seconds: float
    peak_mib: float
    cpu_seconds: float


def cost(*command: object, **options: Any) -> Cost:
    with NamedTemporaryFile("r") as report:
        start = time.monotonic()
        output(
            "time",
            "--format",
            "%M %U %S",
            "--output",
            report.name,
            *command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            **options,
        )
        seconds = time.monotonic() - start
        kib, user, system = map(float, report.read().split())
        return Cost(seconds, kib / 1024, user + system)


def in_turns(ours: Callable[[], T], theirs: Callable[[], T], rounds: int = 5) -> list[tuple[T, T]]:
    """The two take turns, so that both meet the same noise."""
    return [(ours(), theirs()) for _ in range(rounds)]


def each(runs: list[tuple[T, T]], figure: Callable[[T], float]) -> Pairs:
    return [(figure(ours), figure(theirs)) for ours, theirs in runs]


def wrk(url: str, connections: int, seconds: int, *options: object) -> int:
    """The requests that were answered, all of which must have succeeded."""
    report = output("wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", 30, *options, url)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return next(int(line.split()[0]) for line in report.splitlines() if "requests in" in line)


def table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def comparison(peer: str, rows: Iterable[tuple[str, Pairs, str]]) -> str:
    """Each row is what was measured, its figures, and the target for their ratio."""

    def shown(figure: float) -> str:
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"

    def cells(what: str, pairs: Pairs, target: str) -> list[str]:
        medians = (shown(statistics.median(figures)) for figures in zip(*pairs, strict=True))
        ratios = sorted(ours / theirs for ours, theirs in pairs)
        spread = f"{ratios[0]:.3g} to {ratios[-1]:.3g}" if len(ratios) > 1 else "one round"
        return [what, *medians, f"{statistics.median(ratios):.3g}", spread, target]

    return table(["", "redial", peer, "Ratio", "Spread", "Target"], (cells(*row) for row in rows))
