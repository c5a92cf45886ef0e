"""The packages for Python and Node beside their languages' own clients, with nothing refused."""

import json
import sys
from functools import partial
from pathlib import Path

from kit.process import PEERS, ROOT, output
from kit.servers import nginx
from measure import comparison, cost, each, in_turns

AT_ONCE = 100
PYTHON: list[object] = [sys.executable, ROOT / "bench/httpx_calls.py"]
NODE: list[object] = ["node", PEERS / "fetch-calls.js"]

SYNC: list[object] = [sys.executable, ROOT / "bench/sync_calls.py"]
REPLAYED = 100_000

# What is measured, its program, our client and the peer, the page, the calls of a run, and the target.
RACES = [
    ("`AsyncTransport`, beside httpx's own", PYTHON, "redial", "httpx", "page", 500, "at least 2"),
    ("`AsyncTransport`, beside pyreqwest's transport", PYTHON, "redial", "pyreqwest", "page", 3_000, "at least 0.9"),
    ("`createFetch`, beside Node's `fetch`", NODE, "redial", "node", "page", 10_000, "at least 0.8"),
    ("Wrapped `httpx.AsyncClient`, JSON", PYTHON, "wrapped", "httpx", "page.json", 500, "at least 0.9"),
    ("Wrapped `httpx.Client`, JSON", [*SYNC, "httpx"], "wrapped", "bare", "page.json", 1_500, "at least 0.9"),
    ("Wrapped `requests.Session`, JSON", [*SYNC, "requests"], "wrapped", "bare", "page.json", 1_000, "at least 0.9"),
    ("Wrapped `fetch`, text", NODE, "wrapped", "node", "page", 10_000, "at least 0.9"),
    ("Wrapped `fetch`, JSON", NODE, "wrapped", "node", "page.json", 10_000, "at least 0.9"),
]
DOCUMENT = json.dumps({"text": "x" * 988})


def bindings(folder: Path) -> str:
    (folder / "page").write_text("x" * 1000)
    (folder / "page.json").write_text(DOCUMENT)
    with nginx(f"root {folder};") as site:

        def rate(program: list[object], page: str, calls: int, client: str) -> float:
            return calls / float(output(*program, client, f"{site.url}/{page}", calls, AT_ONCE))

        rows = []
        for what, program, ours, peer, page, calls, target in RACES:
            race = partial(rate, program, page, calls)
            rows.append((what, in_turns(partial(race, ours), partial(race, peer), 3), target))
    return comparison("Peer", rows)


def replay(folder: Path) -> str:
    with nginx(f"default_type application/json; return 200 '{DOCUMENT}';") as site:
        calls = partial(cost, sys.executable, ROOT / "bench/replayed_calls.py", site.url)
        calls(REPLAYED, folder)
        runs = in_turns(partial(calls, REPLAYED, folder), partial(calls, REPLAYED), rounds=1)
        tenth = calls(REPLAYED // 10, folder)
    rows = [
        ("Calls a second", each(runs, lambda run: REPLAYED / run.seconds), "at least 1"),
        ("Peak MiB, beside replaying a tenth", [(runs[0][0].peak_mib, tenth.peak_mib)], "about 1"),
    ]
    return comparison("From nginx", rows)
