"""One chat once a batch waits at its gate. Usage: chat_beside_batch.py URL ROWS RATE scoped|unscoped

Prints the rows that were left when the chat began, those left when it ended, and its seconds.
"""

import asyncio
import sys
import time

import openai
import redial_http

url, rows, rate, way = sys.argv[1:]
redial_http.install(rate=rate)


def client(scope: str) -> openai.AsyncOpenAI:
    headers = {"Redial-Scope": scope} if way == "scoped" else {}
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="sk", max_retries=0, default_headers=headers)


async def ask(through: openai.AsyncOpenAI) -> None:
    await through.chat.completions.create(model="small", messages=[{"role": "user", "content": "Hi"}])


async def main() -> None:
    chat, batch = client("chat"), client("batch")
    calls = [asyncio.create_task(ask(batch)) for _ in range(int(rows))]

    def left() -> int:
        return sum(not call.done() for call in calls)

    while left() and sum(gate["waiting"] for gate in redial_http.stats()["gates"]) < left() - 5:
        await asyncio.sleep(0.01)
    before, start = left(), time.monotonic()
    await ask(chat)
    print(before, left(), time.monotonic() - start)


asyncio.run(main())
