"""`redial send` and the Python package against LiteLLM's real proxy, with its limits on and models that it mocks.

It is a check and not a race, and stands here because LiteLLM takes minutes and 1 GB to install.
"""

import json
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import openai
import redial_http

from kit.process import REDIAL, ROOT, free_port, output, run, running
from measure import table

VERSION = "1.108.0"
HOME = ROOT / f"target/tools/litellm-{VERSION}"
CALLS, WORKERS, PER_MINUTE = 150, 20, 100
KEY = "sk-" + "loopback" * 4

# No price list, telemetry or tokenizer is fetched, and any other request would find no proxy.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "HF_HUB_OFFLINE": "1",
    "HTTP_PROXY": "http://127.0.0.1:9",
    "HTTPS_PROXY": "http://127.0.0.1:9",
}


def model(name: str, **settings: object) -> dict[str, object]:
    upstream = {"model": "openai/gpt-4o-mini", "api_base": "http://127.0.0.1:9", "api_key": "none"}
    return {"model_name": name, "litellm_params": upstream | {"mock_response": "Hello"} | settings}


CONFIG = {
    "model_list": [
        model("for-send", rpm=PER_MINUTE),
        model("for-python", rpm=PER_MINUTE),
        model("slow", mock_timeout=True, timeout=0.2),
    ],
    "router_settings": {"num_retries": 0, "optional_pre_call_checks": ["enforce_model_rate_limits"]},
    "general_settings": {"master_key": KEY},
}


def chat(name: str, number: int) -> dict[str, object]:
    return {"model": name, "messages": [{"role": "user", "content": "Hi"}], "stream": number % 2 == 0}


def by_send(url: str, name: str, calls: int) -> list[tuple[str, int]]:
    """For each call, how it ended and its attempts."""
    rows = "".join(json.dumps({"url": "/v1/chat/completions", "body": chat(name, it)}) + "\n" for it in range(calls))
    flags = ["--base-url", url, "--policy", "litellm", "-H", f"Authorization: Bearer {KEY}", "-c", WORKERS]
    results = map(json.loads, run(REDIAL, "send", "-i", "-", *flags, input=rows).stdout.splitlines())
    return [("ok" if it["ok"] else it["fate"], len(it["attempts"])) for it in results]


def by_python(url: str, name: str, calls: int) -> list[tuple[str, int]]:
    http = httpx2.Client(transport=redial_http.Transport(policy="litellm"))
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, http_client=http)

    def call(number: int) -> tuple[str, int]:
        try:
            outcome: object = client.post("/chat/completions", body=chat(name, number), cast_to=httpx2.Response)
        except openai.APIError as error:
            outcome = error
        report = redial_http.report(outcome)
        assert report
        return "ok" if report.ok else report.fate, len(report.attempts)

    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(call, range(calls)))


def gateway(folder: Path) -> str:
    if not (HOME / "bin/litellm").exists():
        output("python3", "-m", "venv", HOME)
        output(HOME / "bin/pip", "install", f"litellm[proxy]=={VERSION}")
    port, rows = free_port(), []
    (folder / "config.yaml").write_text(json.dumps(CONFIG))
    command = [HOME / "bin/litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", port]
    with running(*command, port=port, env=OFFLINE, cwd=folder, stderr=subprocess.DEVNULL):
        for title, name, send in [("`redial send`", "for-send", by_send), ("Python", "for-python", by_python)]:
            url, start = f"http://127.0.0.1:{port}", time.monotonic()
            ends, seconds = send(url, name, CALLS), time.monotonic() - start
            served, requests = Counter(end for end, _ in ends)["ok"], sum(attempts for _, attempts in ends)
            timed_out = send(url, "slow", 1)
            if served != CALLS or requests == CALLS or timed_out != [("maybe-served", 1)]:
                raise RuntimeError(f"{title}: {served} served in {requests} requests, and a timeout was {timed_out}")
            rows.append([title, served, requests, f"{seconds:.0f}", "`maybe-served`, sent once"])
    return table([f"{CALLS} calls at {PER_MINUTE} a minute", "Answered", "Requests", "Seconds", "Its 408"], rows)
