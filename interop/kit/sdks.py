"""Calls through the vendors' own packages. Each is numbered in a header, so that the server can tell them apart."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx2
import openai

from .process import PEERS, output

CALLS, WORKERS = 500, 50
MODELS = ["small", "large"]
FAILURES = (openai.APIError, anthropic.APIError)

Call = Callable[[int], str]


def chat(url: str, retries: int, stream: bool = False, http: httpx2.Client | None = None) -> Call:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="sk-test", max_retries=retries, http_client=http)

    def call(number: int) -> str:
        messages: list[openai.types.chat.ChatCompletionUserMessageParam] = [{"role": "user", "content": "Hi"}]
        # The small model runs out of requests first, and the large one out of tokens.
        model, tokens = MODELS[number % 2], [16, 200][number % 2]
        answer = client.chat.completions.create(
            model=model, messages=messages, max_tokens=tokens, stream=stream, extra_headers={"x-call": str(number)}
        )
        if isinstance(answer, openai.Stream):
            return "".join(chunk.choices[0].delta.content or "" for chunk in answer)
        return answer.choices[0].message.content or ""

    return call


def write_chats(path: Path, count: int) -> None:
    """A file of requests for `redial send`."""
    with path.open("w") as file:
        for number in range(count):
            messages = [{"role": "user", "content": f"Question {number}"}]
            body = {"model": MODELS[number % 2], "messages": messages, "max_tokens": 16}
            row = {"custom_id": str(number), "url": "/v1/chat/completions", "headers": {"x-call": number}, "body": body}
            print(json.dumps(row), file=file)


def message(url: str, retries: int, stream: bool = False, http: httpx2.Client | None = None) -> Call:
    client = anthropic.Anthropic(base_url=url, api_key="sk-test", max_retries=retries, http_client=http)

    def call(number: int) -> str:
        messages: list[anthropic.types.MessageParam] = [{"role": "user", "content": "Hi"}]
        model, named = MODELS[number % 2], {"x-call": str(number)}
        if stream:
            with client.messages.stream(model=model, messages=messages, max_tokens=16, extra_headers=named) as events:
                return "".join(events.text_stream)
        answer = client.messages.create(model=model, messages=messages, max_tokens=16, extra_headers=named)
        return "".join(block.text for block in answer.content if block.type == "text")

    return call


def served_by(call: Call) -> int:
    """Makes all the calls, and counts those that got their answer."""

    def succeeds(number: int) -> bool:
        try:
            return call(number) == "Hello"
        except FAILURES:
            return False

    with ThreadPoolExecutor(WORKERS) as pool:
        return sum(pool.map(succeeds, range(CALLS)))


def served_by_octokit(url: str, own_retries: bool) -> int:
    return int(output("node", PEERS / "octokit.js", url, CALLS, WORKERS, "retry" if own_retries else "plain"))
