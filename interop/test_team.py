"""One proxy for several APIs, under the vendors' own packages with their default settings."""

import json
import sys
from contextlib import contextmanager

import github
import openai
import pytest

from kit.process import PEERS, eventually, output, running
from kit.servers import busy_api, served

PAGES, CALLS = list(range(1, 11)), 400


@contextmanager
def proxy_for(vendor, folder, *flags):
    with busy_api(vendor) as api:
        (folder / "redial.toml").write_text(f'[api.it]\nupstream = "{api.url}"\npolicy = "{vendor}"')
        with served("proxy", "--config", folder / "redial.toml", *flags, "--listen") as proxy:
            yield api, proxy, f"{proxy.url}/it"


def with_octokit(url):
    return json.loads(output("node", PEERS / "octokit-pages.js", url))


def with_pygithub(url):
    client = github.Github(base_url=url, lazy=True, seconds_between_requests=0)
    return [issue.number for issue in client.get_repo("owner/name").get_issues()]


@pytest.mark.parametrize("list_issues", [with_octokit, with_pygithub])
def test_every_page_passes_the_proxy(list_issues, tmp_path):
    with proxy_for("github", tmp_path) as (api, proxy, url):
        assert list_issues(url) == PAGES
        assert len(api.hits()) == proxy.metrics()['attempts_total{api="it",fate="served"}'] == len(PAGES)


@pytest.mark.parametrize("where", ["head", "body"])
def test_openai_with_its_own_retries_is_billed_once_for_a_dropped_call(where, tmp_path):
    with proxy_for("openai", tmp_path) as (api, _, url):
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="sk-test")
        with pytest.raises(openai.InternalServerError) as raised:
            client.chat.completions.create(model="small", messages=[], extra_headers={"x-drop": where})
        assert len(api.hits()) == 1
    assert raised.value.code == {"head": "maybe-served", "body": "served"}[where]


def test_a_client_that_is_killed_three_times_gets_every_answer_and_pays_for_none_twice(tmp_path):
    answers = tmp_path / "answers"
    answers.touch()
    with proxy_for("openai", tmp_path, "--replay", tmp_path / "store") as (api, _, url):
        client = [sys.executable, PEERS / "keyed_chats.py", f"{url}/v1", answers, CALLS]
        for count in (80, 160, 240):
            with running(*client) as process:
                eventually(f"{count} are answered", lambda count=count: answers.read_text().count("\n") >= count)
                process.kill()
                process.wait()
        unheard = sum(hit.status == 200 for hit in api.hits()) - answers.read_text().count("\n")
        output(*client)
        billed = sorted(int(hit.call) for hit in api.hits() if hit.status == 200)
    assert unheard > 0, "no kill met a call in flight"
    assert billed == list(range(CALLS))
    assert sorted(answers.read_text().splitlines()) == sorted(f"{number} Hello" for number in range(CALLS))
