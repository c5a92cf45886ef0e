"""Files of requests, and downloads from a mirror that cuts connections."""

import hashlib
import json
import random
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kit.process import REDIAL, ROOT, output, run
from kit.sdks import write_chats
from kit.servers import nginx
from measure import comparison, cost, in_turns, table

COMPLETION = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 0,
    "model": "small",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10},
}

FILES, FILE_BYTES = 20, 25 << 20


def send(folder: Path) -> str:
    rows, out = folder / "rows.jsonl", folder / "out.jsonl"
    with nginx(f"default_type application/json; return 200 '{json.dumps(COMPLETION)}';") as api:
        ours = [REDIAL, "send", "--input", rows, "--base-url", api.url, "--concurrency", 50, "--out", out]
        theirs = [sys.executable, ROOT / "bench/openai_peer.py", api.url, rows, 50]

        def start_anew(count: int) -> None:
            write_chats(rows, count)
            for file in folder.glob("out.*"):
                file.unlink()

        def rate(command: list[object]) -> float:
            start_anew(5000)
            return 5000 / cost(*command).seconds

        def peaks(count: int) -> list[str]:
            start_anew(count)
            return [f"{count:,}", *(f"{cost(*ours, *more).peak_mib:.1f}" for more in [[], ["--resume"]]), "under 64"]

        rates = in_turns(lambda: rate(ours), lambda: rate(theirs), 3)
        memory = table(["Rows", "Peak MiB", "On resuming", "Target"], map(peaks, [100_000, 1_000_000]))
    return f"{comparison('asyncio and openai', [('Requests a second', rates, 'at least 5')])}\n\n{memory}"


class Mirror(ThreadingHTTPServer):
    """Cuts six answers in ten at a random byte. Each file is the same noise, from a different byte on."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Download)
        self.random = random.Random(1)
        self.noise = memoryview(self.random.randbytes(FILE_BYTES + FILES))
        self.sent: list[int] = []

    def file(self, number: int) -> memoryview:
        return self.noise[number : number + FILE_BYTES]


class Download(BaseHTTPRequestHandler):
    server: Mirror

    def do_GET(self) -> None:
        number, start = int(self.path[1:].split(".")[0]), int(self.headers.get("range", "bytes=0-")[6:-1])
        rest = self.server.file(number)[start:]
        self.send_response(206 if "range" in self.headers else 200)
        self.send_header("content-range", f"bytes {start}-{FILE_BYTES - 1}/{FILE_BYTES}")
        self.send_header("content-length", str(len(rest)))
        self.send_header("etag", f'"{number}"')
        self.end_headers()
        sent = rest[: self.server.random.randrange(len(rest))] if self.server.random.random() < 0.6 else rest
        self.server.sent.append(len(sent))
        self.wfile.write(sent)

    def log_message(self, *_: object) -> None:
        pass


def downloads(folder: Path) -> str:
    def row(name: str, *command: object, urls_as_input: bool) -> list[str]:
        out = folder / name
        out.mkdir()
        with Mirror() as mirror:
            threading.Thread(target=mirror.serve_forever, daemon=True).start()
            urls = [f"http://127.0.0.1:{mirror.server_port}/{number}.tar.gz" for number in range(FILES)]
            if urls_as_input:
                output(*command, input="\n".join(urls), cwd=out)
            else:
                run(*command, *urls, cwd=out)
            mirror.shutdown()
        wanted = {hashlib.sha256(mirror.file(number)).digest() for number in range(FILES)}
        whole = wanted & {hashlib.sha256(file.read_bytes()).digest() for file in out.glob("*.tar.gz")}
        return [name, f"{len(whole)} of {FILES}", f"{sum(mirror.sent) / (FILES * FILE_BYTES):.3f}"]

    rows = [
        row("redial", REDIAL, "fetch", "--direct", "--input", "-", "--out-dir", ".", urls_as_input=True),
        row("curl", "curl", "--silent", "--retry", 2, "--retry-all-errors", "--remote-name-all", urls_as_input=False),
    ]
    return table(["", "Files with the right checksum", "Bytes sent over their size"], rows)
