"""redial sends what the official Python package sends, apart from what docs/zenrows.md lists."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from zenrows import ZenRowsClient

from kit.process import REDIAL, output

URL = "https://site.test/a b?x=1&y=é#z"
CSS = '{"title": "h1"}'

CALLS = {
    "fetch": (lambda sdk: sdk.fetch(URL), ["fetch", "--manual"]),
    "rendered": (
        lambda sdk: sdk.fetch(URL, {"js_render": True, "premium_proxy": True, "proxy_country": "de", "wait": 5}),
        ["fetch", "--js-render", "--premium-proxy", "--proxy-country", "de", "--wait", "5"],
    ),
    "headers": (
        lambda sdk: sdk.fetch(URL, headers={"Referer": "https://a.test"}),
        ["fetch", "--manual", "-H", "Referer: https://a.test"],
    ),
    "extract": (lambda sdk: sdk.extract(URL), ["extract"]),
    "extract rendered": (lambda sdk: sdk.extract(URL, {"js_render": True}), ["extract", "--js-render"]),
    "css": (lambda sdk: sdk.fetch(URL, {"css_extractor": CSS}), ["extract", "--manual", "--css", CSS]),
    "post": (lambda sdk: sdk.post(URL, data={"a": "1"}), ["fetch", "--data", "a=1"]),
    "put": (lambda sdk: sdk.put(URL, data={"a": "1"}), ["fetch", "-X", "PUT", "--data", "a=1"]),
}


class Recorder(BaseHTTPRequestHandler):
    def record(self):
        target = urlsplit(self.path)
        params = {name: "true" if value == "True" else value for name, value in parse_qsl(target.query)}
        own = {"user-agent", "accept", "accept-encoding", "connection"}
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() not in own}
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.command, target.path, params, headers, body))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}")

    do_GET = do_POST = do_PUT = record


@pytest.mark.parametrize("name", CALLS)
def test_the_same_call_makes_the_same_request(name):
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as recorder:
        recorder.requests = []
        threading.Thread(target=recorder.serve_forever, daemon=True).start()
        base = f"http://127.0.0.1:{recorder.server_port}/v1/"
        with_sdk, arguments = CALLS[name]
        with_sdk(ZenRowsClient("the-key", base_url=base))
        output(REDIAL, *arguments, URL, env={"ZENROWS_API_KEY": "the-key", "ZENROWS_API_BASE": base})
        recorder.shutdown()
    theirs, ours = recorder.requests
    assert ours == theirs
