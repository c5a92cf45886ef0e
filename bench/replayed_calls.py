"""Prints the seconds that different POSTs take. Usage: replayed_calls.py URL CALLS [FOLDER]"""

import asyncio
import sys
import time

import httpx
import redial_http

WORKERS = 100


async def main(url: str, calls: str, folder: str | None = None) -> None:
    client, rows = httpx.AsyncClient(transport=redial_http.AsyncTransport(replay=folder)), iter(range(int(calls)))

    async def work() -> None:
        for row in rows:
            (await client.post(url, json={"row": row})).raise_for_status()

    start = time.monotonic()
    await asyncio.gather(*(work() for _ in range(WORKERS)))
    print(time.monotonic() - start)


asyncio.run(main(*sys.argv[1:]))
