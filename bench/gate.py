"""How the gate does on limited servers: real ones, simulated ones, and one shared by a fleet."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timeline
from kit.fleet import four_runs
from kit.process import ROOT, output, run
from kit.servers import Hit, busy_api, redis
from measure import DRIVER, table

CALLS, WORKERS = 500, 50
CLIENTS = ["redial", "reqwest-retry", "urllib3", "curl", "botocore"]

# Each one's ideal time in seconds, and redial's target.
WORKLOADS = {
    "slots": (10, "100 % / 1.05 / 1.08"),
    "stated-slots": (10, "100 % / 1.05 / 1.08"),
    "bucket": (9.8, "100 % / 1.05 / 1.08"),
    "window": (8, "100 % / 1.05 / 1.08"),
    "outage": (10, "100 % / 1.05 / 1.08"),
    "flaky": (5, "100 % / 1.12 / 1.5"),
}


def hits_of(client: str, workload: str) -> list[Hit]:
    with busy_api(workload) as api:
        if client == "curl":
            run(
                "curl",
                "--silent",
                "--retry",
                2,
                "--parallel",
                "--parallel-immediate",
                "--parallel-max",
                WORKERS,
                f"{api.url}/?call=[1-{CALLS}]",
            )
        else:
            program = [sys.executable, ROOT / "bench/python_peer.py"] if client in ("urllib3", "botocore") else [DRIVER]
            output(*program, client, api.url, CALLS, WORKERS)
        return api.hits()


def score(hits: list[Hit], ideal: float) -> str:
    served = len({hit.call for hit in hits if hit.status == 200})
    return f"{served * 100 // CALLS} % / {len(hits) / CALLS:.2f} / {hits[-1].time / ideal:.2f}"


def workloads(_: Path) -> str:
    # The runs mostly sleep, so they overlap. Their busy starts do not.
    with ThreadPoolExecutor(6) as pool:
        runs = {}
        for client in CLIENTS:
            for workload in WORKLOADS:
                runs[client, workload] = pool.submit(hits_of, client, workload)
                time.sleep(2)
    hits = {names: future.result() for names, future in runs.items()}
    (ROOT / "docs/timeline.svg").write_text(timeline.draw({client: hits[client, "slots"] for client in CLIENTS}, CALLS))
    rows = [
        [name, target, *(score(hits[client, name], ideal) for client in CLIENTS)]
        for name, (ideal, target) in WORKLOADS.items()
    ]
    return table(["Workload", "Target", *CLIENTS], rows)


def sweep(_: Path) -> str:
    command = ["cargo", "test", "--release", "--package", "redial", "--test", "gate", "--", "--ignored", "--nocapture"]
    rows = [line for line in output(*command, "published", timeout=3600).splitlines() if line.startswith("|")]
    return "\n".join(f"\n{row}" if "| Runs |" in row else row for row in rows).strip()


def fleet(folder: Path) -> str:
    rows = []
    for name, after_3_s in [("Four processes", len), ("One of them killed after 3 s", lambda runs: runs[0].kill())]:
        with redis() as store:
            outcome = four_runs(f"redis://127.0.0.1:{store.port}", folder, after_3_s)
        records = [record for own in outcome.records for record in own]
        served = sum(record["ok"] for record in records) * 100 // len(records)
        requests = len(outcome.hits) / len({hit.call for hit in outcome.hits})
        rows.append([name, "100 % / 1.15 / 1.25", f"{served} % / {requests:.2f} / {outcome.time_over_ideal():.2f}"])
    return table(["", "Target", "redial"], rows)
