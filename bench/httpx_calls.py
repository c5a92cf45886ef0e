"""Prints the seconds that calls take. Usage: httpx_calls.py redial|wrapped|httpx|pyreqwest URL CALLS WORKERS"""

import asyncio
import sys
import time
from collections.abc import Callable

import httpx
import redial_http
from pyreqwest.compatibility.httpx import HttpxTransport

TRANSPORTS: dict[str, Callable[[], httpx.AsyncBaseTransport]] = {
    "redial": redial_http.AsyncTransport,
    "wrapped": httpx.AsyncHTTPTransport,
    "httpx": httpx.AsyncHTTPTransport,
    "pyreqwest": HttpxTransport,
}


async def seconds(client: httpx.AsyncClient, url: str, calls: int, workers: int) -> float:
    async def work() -> None:
        for _ in range(calls // workers):
            (await client.get(url)).raise_for_status()

    start = time.monotonic()
    await asyncio.gather(*(work() for _ in range(workers)))
    return time.monotonic() - start


async def main(name: str, url: str, calls: str, workers: str) -> None:
    async with httpx.AsyncClient(transport=TRANSPORTS[name](), timeout=60) as client:
        if name == "wrapped":
            redial_http.wrap(client)
        await seconds(client, url, 2 * int(workers), int(workers))
        print(await seconds(client, url, int(calls), int(workers)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
