"""The official package's models accept the imitation's answers, and redial asks what the package asks."""

import json
from tempfile import TemporaryDirectory

import pytest
from zenrows import ZenRowsClient
from zenrows.batch import BatchAPIError, ZenRowsBatchClient
from zenrows.crawl import CrawlAPIError, ZenRowsCrawlClient

from kit.process import REDIAL, run
from kit.servers import busy_api, get

URLS = [f"http://site.test/{name}" for name in ["endless", "broken", "a", "b", "c"]]
SITE = "http://endless.test/"


def requests_to(api):
    """Without what docs/zenrows.md lists as different."""
    requests = json.loads(get(f"{api.url}/requests"))
    for request in requests:
        headers = request["headers"]
        request["headers"] = {name: headers.get(name) for name in ["x-api-key", "content-type"]}
    return requests


def redial(api, command, stdin=""):
    env = {"ZENROWS_API_KEY": "the-key", "ZENROWS_API_BASE": f"{api.url}/v1"}
    with TemporaryDirectory() as home:
        result = run(REDIAL, "zenrows", *command.split(), env=env | {"HOME": home}, input=stdin)
    assert result.returncode in (0, 1), result.stderr


def test_batch():
    with busy_api("zenrows-jobs") as theirs, busy_api("zenrows-jobs") as ours:
        sdk = ZenRowsBatchClient("the-key", base_url=f"{theirs.url}/v1")
        job = sdk.submit_regular(URLS, zenrows_params={"response_type": "markdown"})
        sdk.get_job(job.job_id)
        job.run.pause()
        job.run.resume()
        job.run.stop()
        sdk.get_job(job.job_id)
        assert len(list(sdk.iter_results(job.job_id))) == len(URLS)
        job.rerun(status=["failed", "pending"])
        assert len(list(sdk.iter_jobs())) == 1
        job.delete()

        redial(ours, "batch create --input - --manual --output markdown", "\n".join(URLS))
        for action in ["status", "pause", "resume", "stop", "results", "rerun"]:
            redial(ours, f"batch {action} job-0")
        redial(ours, "batch list")
        redial(ours, "batch delete job-0")
        # The package gets a page from its result_url, and redial asks to be sent there.
        assert [it for it in requests_to(ours) if not it["target"].endswith("/content")] == requests_to(theirs)


def test_crawl():
    with busy_api("zenrows-jobs") as theirs, busy_api("zenrows-jobs") as ours:
        sdk = ZenRowsCrawlClient("the-key", base_url=f"{theirs.url}/v1")
        crawl = sdk.create(SITE, depth=2, max_items=4, include_patterns=["a"], output_format="markdown").crawl_id
        sdk.stop(crawl)
        sdk.wait(crawl)
        sdk.get(crawl, limit=1)
        for result in list(sdk.results(crawl)):
            assert sdk.content(crawl, result) == f"# {result.url}"
        sdk.list()

        redial(ours, f"crawl create {SITE} --depth 2 --max-items 4 --include a --output markdown")
        for action in ["stop", "wait", "results"]:
            redial(ours, f"crawl {action} crawl-0")
        redial(ours, "crawl list")
        # redial downloads pages side by side.
        assert sorted(requests_to(ours), key=str) == sorted(requests_to(theirs), key=str)
        assert len(list(sdk.download(crawl).lines)) == 4


def test_a_tasks_own_fields():
    task = {"url": URLS[2], "external_id": "a-1", "metadata": {"shop": "é"}, "zenrows_params": {"js_render": "true"}}
    with busy_api("zenrows-jobs") as theirs, busy_api("zenrows-jobs") as ours:
        ZenRowsBatchClient("the-key", base_url=f"{theirs.url}/v1").submit_regular([task])
        redial(ours, "batch create --input -", json.dumps(task))
        assert requests_to(ours) == requests_to(theirs)


def test_preparation():
    with busy_api("zenrows-jobs") as theirs, busy_api("zenrows-jobs") as ours:
        sdk = ZenRowsClient("the-key", base_url=f"{theirs.url}/v1")
        sdk.prepare_domain("site.test", URLS[:1])
        sdk.prepared_domain_status("site.test")
        redial(ours, f"prepare site.test --example {URLS[0]}")
        redial(ours, "prepare site.test")
        assert requests_to(ours) == requests_to(theirs)


def test_the_package_reads_the_imitations_errors():
    with busy_api("zenrows-jobs") as api:
        batch = ZenRowsBatchClient("the-key", base_url=f"{api.url}/v1")
        crawl = ZenRowsCrawlClient("the-key", base_url=f"{api.url}/v1")
        with pytest.raises(BatchAPIError) as rejected:
            batch.submit_regular(["http://site.test/rejected"])
        assert rejected.value.problem.extras["invalid_tasks"][0]["index"] == 0
        for _ in range(3):
            crawl.create(SITE)
        with pytest.raises(BatchAPIError) as full:
            batch.submit_regular(URLS)
        with pytest.raises(CrawlAPIError) as too_many:
            crawl.create(SITE)
        assert (full.value.code, too_many.value.code) == ("quota_exceeded", "too_many_crawls")
