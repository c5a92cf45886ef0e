"""The packages for Python and Node beside their languages' own clients, with nothing refused."""

import sys
from functools import partial
from pathlib import Path

from kit.process import PEERS, ROOT, output
from kit.servers import nginx
from measure import comparison, in_turns

AT_ONCE = 100
PYTHON: list[object] = [sys.executable, ROOT / "bench/httpx_calls.py"]
NODE: list[object] = ["node", PEERS / "fetch-calls.js"]

# What is measured, its program, the peer, the calls of a run, and the target.
RACES = [
    ("`AsyncTransport`, beside httpx's own", PYTHON, "httpx", 2_000, "at least 2"),
    ("`AsyncTransport`, beside pyreqwest's transport", PYTHON, "pyreqwest", 10_000, "at least 0.9"),
    ("`createFetch`, beside Node's `fetch`", NODE, "node", 20_000, "at least 0.8"),
]


def bindings(folder: Path) -> str:
    (folder / "page").write_text("x" * 1000)
    with nginx(f"root {folder};") as site:

        def rate(program: list[object], client: str, calls: int) -> float:
            return calls / float(output(*program, client, f"{site.url}/page", calls, AT_ONCE))

        rows = [
            (what, in_turns(partial(rate, program, "redial", calls), partial(rate, program, peer, calls)), target)
            for what, program, peer, calls, target in RACES
        ]
    return comparison("Peer", rows)
