"""Sends a file of chat requests as a script would. Usage: openai_peer.py URL FILE WORKERS"""

import asyncio
import json
import sys
from collections.abc import Iterator

import openai


async def work(client: openai.AsyncOpenAI, rows: Iterator[str]) -> None:
    for row in map(json.loads, rows):
        answer = await client.chat.completions.create(**row["body"])
        print(json.dumps({"custom_id": row["custom_id"], "response": answer.model_dump()}))


async def main(url: str, rows: Iterator[str], workers: int) -> None:
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="sk-test") as client:
        await asyncio.gather(*(work(client, rows) for _ in range(workers)))


if __name__ == "__main__":
    with open(sys.argv[2]) as file:
        asyncio.run(main(sys.argv[1], file, int(sys.argv[3])))
