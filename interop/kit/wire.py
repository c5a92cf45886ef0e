"""Requests with every kind of body, and a way to send them through each front end."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import httpx
import redial_http
import requests

from .process import PEERS, REDIAL, RELEASE, output, run
from .servers import served

# Several pieces long, with bytes that text handling would change.
TEXT = "é\0\r\n--" * 30_000
FIELDS = {"a b": "é&="}
PART = 'content-disposition: form-data; name="part"; filename="name"'

# For each kind: what it holds, its type, and its text for a sender that encodes nothing itself.
KINDS: dict[str, tuple[object, str | None, str]] = {
    "none": (None, None, ""),
    "empty": ("", "text/plain", ""),
    "json": (FIELDS, "application/json", json.dumps(FIELDS)),
    "form": (FIELDS, "application/x-www-form-urlencoded", urlencode(FIELDS)),
    "multipart": (TEXT, "multipart/form-data; boundary=edge", f"--edge\r\n{PART}\r\n\r\n{TEXT}\r\n--edge--\r\n"),
    "file": (TEXT, "text/plain", TEXT),
    "stream": (TEXT, "text/plain", TEXT),
}

# What the server echoed, or else its status.
Answer = dict[str, Any] | int


@dataclass
class Case:
    method: str
    url: str
    headers: dict[str, str]
    kind: str
    content: Any
    path: str
    """The file that holds its body's text."""

    @property
    def body(self) -> bytes:
        return Path(self.path).read_bytes()

    def pieces(self) -> Iterator[bytes]:
        body = BytesIO(self.body)
        return iter(lambda: body.read(1000), b"")


def case(url: str, kind: str, framing: str, folder: Path) -> Case:
    content, content_type, text = KINDS[kind]
    (folder / kind).write_bytes(text.encode())
    headers = {
        "own": {},
        "length": {"content-length": str(len(text.encode())), "host": urlsplit(url).netloc, "connection": "keep-alive"},
        "chunks": {"transfer-encoding": "chunked"},
    }[framing]
    headers |= {"content-type": content_type} if content_type else {}
    return Case("GET" if kind == "none" else "POST", url, headers, kind, content, str(folder / kind))


def each(send: Callable[[Case], Answer], cases: list[Case]) -> list[Answer]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(send, cases))


def answer(status: int, body: str | bytes) -> Answer:
    return json.loads(body) if status == 200 else status


def by_fetch(cases: list[Case]) -> list[Answer]:
    def send(case: Case) -> Answer:
        data = {"none": [], "stream": ["-d", "@-"]}.get(case.kind, ["-d", f"@{case.path}"])
        if case.kind in ("empty", "json", "form"):
            data = ["-d", case.body.decode()]
        headers = [f"-H{name}: {value}" for name, value in case.headers.items()]
        with open(case.path) as stdin:
            record = json.loads(
                run(REDIAL, "fetch", "--direct", "--json", case.url, *headers, *data, stdin=stdin).stdout
            )
        return answer(record["status"], record.get("body"))

    return each(send, cases)


def by_send(cases: list[Case]) -> list[Answer]:
    rows = [
        {"url": it.url, "headers": it.headers, "body": None if it.kind == "none" else it.body.decode()} for it in cases
    ]
    lines = run(REDIAL, "send", "-i", "-", "-c", 16, "--no-gate", input="\n".join(map(json.dumps, rows))).stdout
    responses = [it["response"] for it in sorted(map(json.loads, lines.splitlines()), key=lambda it: it["line"])]
    return [it["body"] if it["status_code"] == 200 else it["status_code"] for it in responses]


def by_proxy(cases: list[Case]) -> list[Answer]:
    def send(case: Case, path: str = "") -> Answer:
        is_chunked = "transfer-encoding" in case.headers or (
            case.kind == "stream" and "content-length" not in case.headers
        )
        body = case.pieces() if is_chunked else None if case.kind == "none" else case.body
        connection = HTTPConnection("127.0.0.1", proxy.port)
        connection.request(case.method, path or urlsplit(case.url).path, body, case.headers, encode_chunked=is_chunked)
        with connection.getresponse() as response:
            location, result = response.getheader("location"), answer(response.status, response.read())
        connection.close()
        return send(case, location) if location else result

    upstream = urlsplit(cases[0].url)._replace(path="").geturl()
    with served("proxy", "--no-gate", "--upstream", upstream, "--listen") as proxy:
        return each(send, cases)


def by_program(*command: object) -> Callable[[list[Case]], list[Answer]]:
    return lambda cases: json.loads(output(*command, input=json.dumps([asdict(it) for it in cases])))


def arguments(case: Case, raw: str, **bodies: object) -> dict[str, Any]:
    """Those of httpx and requests, which encode the body themselves. `raw` is their name for one that they do not."""
    encoded = {"json": {"json": case.content}, "form": {"data": case.content}}
    encoded["multipart"] = {"files": {"part": ("name", TEXT.encode())}}
    given = {"none": None, "empty": b"", "file": BytesIO(case.body), "stream": case.pieces(), **bodies}
    return {"method": case.method, "url": case.url, **(encoded.get(case.kind) or {raw: given[case.kind]})}


def framed(request: Any, case: Case) -> Any:
    """Sets the case's framing headers, but leaves the length that the library has found."""
    for name, value in case.headers.items():
        if name != "content-type":
            request.headers.setdefault(name, value)
    return request


def by_httpx(cases: list[Case], is_bare: bool = False) -> list[Answer]:
    def send(case: Case) -> Answer:
        response = client.send(framed(client.build_request(**arguments(case, "content")), case))
        return answer(response.status_code, response.content)

    transport = None if is_bare else redial_http.Transport(no_gate=True)
    with httpx.Client(transport=transport, follow_redirects=True, timeout=60) as client:
        return each(send, cases)


def by_async_httpx(cases: list[Case], is_bare: bool = False) -> list[Answer]:
    async def pieces(case: Case) -> AsyncIterator[bytes]:
        for piece in case.pieces():
            yield piece

    async def send(client: httpx.AsyncClient, case: Case) -> Answer:
        # An async client takes no file.
        given = arguments(case, "content", file=case.body, stream=pieces(case))
        response = await client.send(framed(client.build_request(**given), case))
        return answer(response.status_code, response.content)

    async def send_all() -> list[Answer]:
        transport = None if is_bare else redial_http.AsyncTransport(no_gate=True)
        async with httpx.AsyncClient(transport=transport, follow_redirects=True, timeout=60) as client:
            return await asyncio.gather(*(send(client, case) for case in cases))

    return asyncio.run(send_all())


def by_requests(cases: list[Case], is_bare: bool = False) -> list[Answer]:
    def send(case: Case) -> Answer:
        response = session.send(framed(session.prepare_request(requests.Request(**arguments(case, "data"))), case))
        return answer(response.status_code, response.content)

    with requests.Session() as session:
        session.trust_env = False
        if not is_bare:
            session.mount("http", redial_http.Adapter(no_gate=True))
            del session.adapters["http://"], session.adapters["https://"]
        return each(send, cases)


SENDERS: dict[str, Callable[[list[Case]], list[Answer]]] = {
    "fetch": by_fetch,
    "send": by_send,
    "proxy": by_proxy,
    "rust": by_program(RELEASE / "interop-client"),
    "httpx": by_httpx,
    "async-httpx": by_async_httpx,
    "requests": by_requests,
    "node": by_program("node", PEERS / "wire.js", "redial"),
}

BARE: dict[str, Callable[[list[Case]], list[Answer]]] = {
    "httpx": lambda cases: by_httpx(cases, is_bare=True),
    "async-httpx": lambda cases: by_async_httpx(cases, is_bare=True),
    "requests": lambda cases: by_requests(cases, is_bare=True),
    "node": by_program("node", PEERS / "wire.js", "bare"),
}
