"""Clients with no retries of their own lose no call through the proxy."""

from concurrent.futures import ThreadPoolExecutor

from zenrows import ZenRowsClient

from kit.process import PEERS, output
from kit.servers import busy_api, served


def test_the_official_python_package():
    with busy_api("slots") as api, served("proxy", "--policy", "zenrows", "--upstream", api.url, "--listen") as proxy:
        sdk = ZenRowsClient("the-key", retries=0, concurrency=50, base_url=f"{proxy.url}/v1/")
        with ThreadPoolExecutor(50) as pool:
            statuses = list(pool.map(lambda number: sdk.fetch(f"http://site.test/{number}").status_code, range(500)))
        assert statuses == [200] * 500
        assert 500 < len(api.hits()) <= 575


def test_nodes_fetch():
    with busy_api("slots") as api, served("proxy", "--upstream", api.url, "--listen") as proxy:
        assert int(output("node", PEERS / "fetch-all.js", proxy.url, 500, 50)) == 500
        assert 500 < len(api.hits()) <= 575
