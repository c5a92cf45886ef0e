"""Makes wrapped calls with replay, some of which it cancels, and prints after each round what it holds.

Usage: soak.py URL FOLDER SECONDS
"""

import asyncio
import gc
import itertools
import os
import random
import sys
import time
from pathlib import Path

import httpx
import redial_http
import requests

url, folder, seconds = sys.argv[1:]
redial_http.install(replay=folder, retry_max_wait="1ms", no_gate=True, concurrency=8, max_tokens=10**12)
rows = itertools.count()


async def by_httpx(client: httpx.AsyncClient) -> None:
    await asyncio.wait_for(client.post(url, json=next(rows)), random.choice([0.05, 0.2, 30]))


def by_requests(session: requests.Session) -> None:
    with session.post(url, json=next(rows), stream=True) as response:
        response.raw.read(random.choice([0, 1, None]))


async def one_round() -> None:
    async with httpx.AsyncClient() as client:
        with requests.Session() as session:
            calls = [(by_httpx(client), asyncio.to_thread(by_requests, session)) for _ in range(40)]
            await asyncio.gather(*itertools.chain(*calls), return_exceptions=True)


end = time.monotonic() + float(seconds)
for number in itertools.count():
    asyncio.run(one_round())
    gc.collect()
    busy = sum(gate["in_flight"] + gate["waiting"] for gate in redial_http.stats()["gates"])
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    print(busy, len(os.listdir("/proc/self/fd")), pages * os.sysconf("SC_PAGE_SIZE") >> 20)
    if number >= 5 and time.monotonic() > end:
        break
