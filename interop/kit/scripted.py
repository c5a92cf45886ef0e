"""A server in this process whose answers a test writes."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Exchange(BaseHTTPRequestHandler):
    """One request. If it is not answered, its connection is dropped."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Scripted"

    def answer(self, status: int = 200, body: bytes | Iterable[bytes] = b"", *headers: tuple[str, str]) -> None:
        self.send_response_only(status)
        framing = ("content-length", str(len(body))) if isinstance(body, bytes) else ("transfer-encoding", "chunked")
        for name, value in (*headers, framing):
            self.send_header(name, value)
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
        else:
            for piece in body:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")
        self.close_connection = False

    def do_GET(self) -> None:
        self.close_connection = True
        if fault := self._fault():
            return self.server.faults.append(fault)
        self.body = self._read_body()
        # This object goes on to the next request of its connection.
        self.server.hits.append(copy(self))
        with suppress(OSError):
            self.server.script(self)

    do_POST = do_PUT = do_HEAD = do_GET

    def _fault(self) -> str | None:
        """What a careful server would refuse."""
        hosts, lengths, codings = (
            self.headers.get_all(it, []) for it in ["host", "content-length", "transfer-encoding"]
        )
        if len(hosts) != 1:
            return f"Host is {hosts}"
        if len(lengths + codings) > 1 or not all(map(str.isdigit, lengths)) or codings not in ([], ["chunked"]):
            return f"Content-Length is {lengths} and Transfer-Encoding is {codings}"
        return None

    def _read_body(self) -> bytes:
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        pieces: list[bytes] = []
        while not pieces or pieces[-1]:
            pieces.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(pieces)


class Scripted(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script: Callable[[Exchange], object]) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.script, self.url = script, f"http://127.0.0.1:{self.server_port}"
        self.hits: list[Exchange] = []
        self.faults: list[str] = []


@contextmanager
def scripted(script: Callable[[Exchange], object]) -> Iterator[Scripted]:
    with Scripted(script) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            assert not server.faults, f"malformed requests: {server.faults}"
