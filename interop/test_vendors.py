"""The vendors' own packages, with no retries of their own, lose no call through the proxy."""

from contextlib import contextmanager

import pytest

from kit.sdks import CALLS, chat, message, served_by, served_by_octokit
from kit.servers import busy_api, served


@contextmanager
def proxy_for(vendor):
    with busy_api(vendor) as api, served("proxy", "--policy", vendor, "--upstream", api.url, "--listen") as proxy:
        yield proxy.url
        hits = api.hits()
    billed = sorted(int(hit.call) for hit in hits if hit.status == 200)
    assert billed == list(range(CALLS))
    if vendor == "openai":
        assert len(hits) <= CALLS * 1.02, "its limits are stated exactly, so nearly nothing should be refused"
    else:
        assert len(hits) > CALLS, "the limits were never met"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("vendor", "sdk"), [("openai", chat), ("anthropic", message)])
def test_python_packages(vendor, sdk, stream):
    with proxy_for(vendor) as url:
        assert served_by(sdk(url, 0, stream)) == CALLS


def test_octokit():
    with proxy_for("github") as url:
        assert served_by_octokit(url, own_retries=False) == CALLS
