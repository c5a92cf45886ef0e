"""The README's first promise: 2,000 chat calls behind a real nginx with a limit, and none is lost."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
import redial_http

from kit.process import PEERS, REDIAL, output
from kit.sdks import WORKERS, chat, write_chats
from kit.servers import behind_nginx

CHATS = 2000


def by_openai(url, _):
    call = chat(url, openai.DEFAULT_MAX_RETRIES, http=httpx2.Client(transport=redial_http.Transport()))
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(call, range(CHATS))).count("Hello")


def by_async_openai(url, _):
    async def chats():
        http, workers = httpx2.AsyncClient(transport=redial_http.AsyncTransport()), asyncio.Semaphore(WORKERS)
        client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="sk-test", http_client=http)

        async def call(number):
            async with workers:
                messages, named = [{"role": "user", "content": "Hi"}], {"x-call": str(number)}
                answer = await client.chat.completions.create(model="small", messages=messages, extra_headers=named)
            return answer.choices[0].message.content

        return await asyncio.gather(*map(call, range(CHATS)))

    return asyncio.run(chats()).count("Hello")


def by_send(url, folder):
    write_chats(folder / "rows.jsonl", CHATS)
    results = output(
        REDIAL, "send", "-i", folder / "rows.jsonl", "--base-url", url, "--policy", "openai", "-c", WORKERS
    )
    bodies = (json.loads(line)["response"]["body"] for line in results.splitlines())
    return [body["choices"][0]["message"]["content"] for body in bodies].count("Hello")


def by_node(url, _):
    return int(output("node", PEERS / "openai-chats.js", url, CHATS, WORKERS))


@pytest.mark.parametrize("sender", [by_openai, by_async_openai, by_send, by_node])
def test_every_chat_is_answered_and_billed_once(sender, tmp_path):
    with behind_nginx("openai-roomy", "200r/s") as (api, site, refusals):
        assert sender(site.url, tmp_path) == CHATS
        assert sorted(int(hit.call) for hit in api.hits() if hit.status == 200) == list(range(CHATS))
        assert refusals() > 0, "the limit was never met"
