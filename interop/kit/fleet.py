"""Four bulk runs on one limit."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from .process import REDIAL, Process, running
from .servers import Hit, busy_api

CALLS_EACH = 125


class Outcome(NamedTuple):
    hits: list[Hit]
    records: list[list[dict[str, Any]]]
    notes: list[str]

    def time_over_ideal(self) -> float:
        """The slots workload serves 50 calls a second."""
        return self.hits[-1].time / (sum(hit.status == 200 for hit in self.hits) / 50)


def four_runs(
    fleet: str, folder: Path, after_3_s: Callable[[list[Process]], object] = len, workload: str = "slots"
) -> Outcome:
    with busy_api(workload) as api, ExitStack() as stack:
        runs = []
        for member in range(4):
            urls = folder / f"{member}.txt"
            urls.write_text("".join(f"{api.url}/{member}/{call}\n" for call in range(CALLS_EACH)))
            command = [REDIAL, "fetch", "--direct", "--input", urls, "--concurrency", 12, "--fleet", fleet]
            runs.append(stack.enter_context(running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)))
        time.sleep(3)
        after_3_s(runs)
        outputs = [run.communicate(timeout=200) for run in runs]
        records = [[json.loads(line) for line in stdout.splitlines()] for stdout, _ in outputs]
        return Outcome(api.hits(), records, [stderr for _, stderr in outputs])
