"""Each recipe of the manual loses no call behind a real nginx with a limit.

The frameworks are too heavy to install for each run. FRAMEWORKS names a Python that has them and redial-http.
"""

import json
import os
import sys

import pytest

from kit.process import PEERS, output
from kit.scripted import scripted
from kit.servers import limited_by_nginx

CALLS = 60
BATCH = 100

# It has the shapes of OpenAI, Anthropic and Google at once.
ANSWER = {
    "id": "1",
    "model": "small",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}],
    "content": [{"type": "text", "text": "Hello"}],
    "candidates": [{"content": {"parts": [{"text": "Hello"}]}, "finishReason": "STOP"}],
}

RECIPES = {name: [sys.executable, PEERS / "recipes.py", name] for name in ["openai", "anthropic"]}
RECIPES["ai"] = ["node", PEERS / "recipes.js"]
if python := os.environ.get("FRAMEWORKS"):
    RECIPES |= {name: [python, PEERS / "recipes.py", name] for name in ["google.genai", "langchain_openai", "litellm"]}

# These keep the frameworks from calling anyone else.
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LANGSMITH_TRACING": "false"}


def answer(exchange):
    exchange.answer(200, json.dumps(ANSWER).encode(), ("content-type", "application/json"))


@pytest.mark.parametrize("command", RECIPES.values(), ids=RECIPES)
def test_a_recipe(command):
    with scripted(answer) as api, limited_by_nginx(api.url, "10r/s") as (site, refusals):
        assert int(output(*command, site.url, CALLS, env=OFFLINE)) == len(api.hits) == CALLS
        assert refusals() > 0, "the limit was never met"


@pytest.mark.parametrize("way", ["scoped", "unscoped"])
def test_a_chat_passes_a_batch_only_with_a_scope(way):
    with scripted(answer) as api, limited_by_nginx(api.url, "20r/s") as (site, _):
        before, after, _ = map(
            float, output(sys.executable, PEERS / "chat_beside_batch.py", site.url, BATCH, "18/s", way).split()
        )
    assert before > BATCH / 2, "the batch was not held up"
    assert (after > before / 2) == (way == "scoped"), f"the rows left went from {before} to {after}"
    assert not any("redial-scope" in hit.headers for hit in api.hits)
