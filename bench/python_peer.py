"""Makes calls with 2 retries. Usage: python_peer.py urllib3|botocore URL CALLS WORKERS"""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import botocore.config
import botocore.exceptions
import botocore.session
import urllib3


def with_urllib3(url: str, workers: int) -> Callable[[int], object]:
    retry = urllib3.Retry(
        total=2, status_forcelist=[429, 503], backoff_factor=1, backoff_jitter=1, raise_on_status=False
    )
    pool = urllib3.PoolManager(maxsize=workers, retries=retry)
    return lambda number: pool.request("GET", f"{url}?call={number}")


def with_botocore(url: str, workers: int) -> Callable[[int], object]:
    config = botocore.config.Config(retries={"mode": "adaptive", "total_max_attempts": 3}, max_pool_connections=workers)
    dummy = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
    client = botocore.session.Session().create_client("dynamodb", endpoint_url=url, config=config, **dummy)
    current = threading.local()

    def name_call(request: Any, **_: object) -> None:
        request.headers["x-call"] = str(current.number)

    def call(number: int) -> None:
        current.number = number
        with suppress(botocore.exceptions.ClientError):
            client.list_tables()

    client.meta.events.register("before-send", name_call)
    return call


if __name__ == "__main__":
    name, url, calls, workers = sys.argv[1:]
    make_call = {"urllib3": with_urllib3, "botocore": with_botocore}[name](url, int(workers))
    with ThreadPoolExecutor(int(workers)) as pool:
        list(pool.map(make_call, range(int(calls))))
