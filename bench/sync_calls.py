"""Prints the seconds that calls take, one at a time. Usage: sync_calls.py httpx|requests wrapped|bare URL CALLS"""

import sys
import time

import httpx
import redial_http
import requests

library, way, url, calls = sys.argv[1:5]
client = httpx.Client() if library == "httpx" else requests.Session()
if way == "wrapped":
    redial_http.wrap(client)
client.get(url)
start = time.monotonic()
for _ in range(int(calls)):
    client.get(url).raise_for_status()
print(time.monotonic() - start)
