"""Imitations of real APIs: each vendor's package through the proxy, by itself, and under tenacity."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anthropic
import openai
import tenacity

from kit.sdks import CALLS, FAILURES, Call, chat, message, served_by, served_by_octokit
from kit.servers import busy_api, served
from measure import table

# As many attempts as redial's policies for these vendors allow.
ATTEMPTS = 9


def score(vendor: str, client: Callable[[str], int], through_redial: bool = False) -> str:
    with ExitStack() as stack:
        api = stack.enter_context(busy_api(vendor))
        proxy = ["proxy", "--policy", vendor, "--upstream", api.url, "--listen"]
        url = stack.enter_context(served(*proxy)).url if through_redial else api.url
        start = time.monotonic()
        count, seconds = client(url), time.monotonic() - start
        return f"{count} / {sum(hit.status != 200 for hit in api.hits())} / {seconds:.1f}"


def python_row(vendor: str, sdk: Callable[[str, int], Call], default_retries: int) -> list[str]:
    again = tenacity.retry(
        retry=tenacity.retry_if_exception_type(FAILURES),
        wait=tenacity.wait_random_exponential(min=1, max=60),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        reraise=True,
    )
    return [
        vendor,
        score(vendor, lambda url: served_by(sdk(url, 0)), through_redial=True),
        score(vendor, lambda url: served_by(sdk(url, default_retries))),
        score(vendor, lambda url: served_by(sdk(url, ATTEMPTS - 1))),
        score(vendor, lambda url: served_by(again(sdk(url, 0)))),
    ]


def vendors(_: Path) -> str:
    github = [
        "github",
        score("github", partial(served_by_octokit, own_retries=False), through_redial=True),
        score("github", partial(served_by_octokit, own_retries=True)),
        "",
        "",
    ]
    rows = [
        python_row("openai", chat, openai.DEFAULT_MAX_RETRIES),
        python_row("anthropic", message, anthropic.DEFAULT_MAX_RETRIES),
        github,
    ]
    return table([f"{CALLS} calls to", "redial", "Its package", "With 8 retries", "tenacity"], rows)
