"""An adapter for requests."""

import io
import sys
from collections.abc import Generator, Iterator, Mapping
from functools import partial
from http.client import HTTPMessage
from pathlib import Path
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import prepend_scheme_if_needed, select_proxy

from . import _native
from ._call import Call, Message
from ._options import USE_WRAP, Options, engine_for
from ._report import KEY

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

PIECE = 64 << 10

# Any other cause is a requests.ConnectionError. Body errors are built-in types, which urllib3 wraps in its own.
_ERRORS: dict[str, type[Exception]] = {
    "invalid-request": requests.RequestException,
    "connect-timeout": requests.ConnectTimeout,
    "tls": requests.exceptions.SSLError,
    "proxy": requests.exceptions.ProxyError,
    "body-cut": ConnectionError,
    "body-timeout": TimeoutError,
}


class Adapter(HTTPAdapter):
    """For `session.mount("https://", ...)`. Adapters and transports with the same options share their gates."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__()
        self._options = options
        # A session's `verify` and `trust_env` may change the engine.
        self._engines: dict[tuple[tuple[str, object], ...], _native.Engine] = {(): engine_for(options)}

    def __getstate__(self) -> Any:
        return self._options

    def __setstate__(self, state: Any) -> None:
        Adapter.__init__(self, **state)

    def send(
        self,
        request: requests.PreparedRequest,
        stream: bool = False,
        timeout: Any = None,
        verify: bool | str = True,
        cert: Any = None,
        proxies: Mapping[str, str] | None = None,
    ) -> requests.Response:
        url = request.url or ""
        changes = tuple(_changes_for(url, verify, cert, dict(proxies or {})))
        engine = self._engines.get(changes) or self._engines.setdefault(changes, self._engine_for(changes))
        headers = [(name, _as_bytes(value, "latin-1")) for name, value in request.headers.items()]
        on_retry, error = self._options.get("on_retry"), partial(error_for, request)

        wire = (request.path_url, *_seconds(timeout))
        call = Call(request.method or "GET", url, headers, on_retry, error, wire)
        head = call.send(engine, pieces_of(request.body))
        # requests rewinds a file by itself.
        if call.whole_body is not None and not hasattr(request.body, "seek"):
            request.body = call.whole_body
        response = self.build_response(request, Raw.of_head(call, head, request.method))
        setattr(response, KEY, call.report)
        return response

    def _engine_for(self, changes: tuple[tuple[str, object], ...]) -> _native.Engine:
        settings = dict(changes)
        if roots := settings.pop("verify", None):
            path = Path(str(roots))
            if not path.exists():
                raise OSError(f"Could not find a suitable TLS CA certificate bundle, invalid path: {path}")
            files = [file for file in path.iterdir() if file.is_file()] if path.is_dir() else [path]
            text = "\n".join(file.read_text(errors="replace") for file in files)
            settings |= {"_more_roots": text, "_no_system_roots": True}
        return engine_for(self._options, **settings)


def _changes_for(url: str, verify: bool | str, cert: object, proxies: dict[str, str]) -> Iterator[tuple[str, object]]:
    """What a request's settings ask of the engine. One that cannot be honoured is refused."""
    if url.startswith("https:"):
        if not verify or cert:
            raise ValueError(f"this adapter supports neither verify=False nor cert; {USE_WRAP}")
        if verify is not True:
            yield "verify", verify
    # The session has merged the environment's proxies into these, as requests reads them.
    proxy = select_proxy(url, proxies)
    proxy = prepend_scheme_if_needed(proxy, "http") if proxy else ""
    if proxy and not urllib3.util.parse_url(proxy).host:
        raise requests.exceptions.InvalidProxyURL("the proxy's URL has no host")
    if proxy.lower().startswith("socks"):
        raise ValueError(f"this adapter does not support SOCKS; {USE_WRAP}")
    yield "_proxy", proxy


def _seconds(timeout: Any) -> tuple[float | None, float | None, float | None]:
    """To connect, to read and to write. urllib3 checks them, and raises what requests would."""
    if isinstance(timeout, tuple) and len(timeout) != 2:
        raise ValueError(f"Invalid timeout {timeout}. Pass a (connect, read) timeout tuple, or a single float.")
    if not isinstance(timeout, urllib3.Timeout):
        connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
        timeout = urllib3.Timeout(connect=connect, read=read)
    limits = timeout.clone()
    limits.start_connect()
    connect, read = (
        it if isinstance(it, int | float) else None for it in (limits.connect_timeout, limits.read_timeout)
    )
    return connect, read, read


def error_for(request: requests.PreparedRequest, cause: str, message: str) -> Exception:
    if cause == "timeout":
        # Callers inspect the wrapped error, so imitate the one that urllib3 would raise.
        return requests.ReadTimeout(TimeoutError(f"Read timed out: {message}"), request=request)
    kind = requests.exceptions.InvalidURL if "usable URL" in message else _ERRORS.get(cause, requests.ConnectionError)
    return kind(message, request=request) if issubclass(kind, requests.RequestException) else kind(message)


def _as_bytes(data: str | bytes | bytearray | memoryview, encoding: str = "utf-8") -> bytes:
    return data.encode(encoding) if isinstance(data, str) else bytes(data)


def pieces_of(body: Any) -> bytes | Iterator[bytes]:
    if body is None:
        return b""
    if isinstance(body, (str, bytes, bytearray, memoryview)):
        return _as_bytes(body)
    if hasattr(body, "read"):
        return iter(lambda: _as_bytes(body.read(PIECE)), b"")
    return map(_as_bytes, body)


class _Wire(io.BufferedIOBase):
    """Stands in for the response of http.client, from which urllib3 reads and requests takes cookies."""

    def __init__(self, call: Call, msg: HTTPMessage) -> None:
        self._call, self._piece, self.msg = call, memoryview(b""), msg

    def read1(self, size: int = -1, /) -> bytes:
        piece = self._piece or memoryview(self._call.read())
        size = len(piece) if size < 0 else size
        self._piece = piece[size:]
        return bytes(piece[:size])

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(self.read1, b""))
        data = bytearray()
        while len(data) < size and (piece := self.read1(size - len(data))):
            data += piece
        return bytes(data)

    def close(self) -> None:
        self._call.close()
        super().close()

    def isclosed(self) -> bool:
        return self.closed


class Raw(urllib3.HTTPResponse):
    """The response of urllib3, with a body that is read through a call."""

    def __init__(
        self,
        call: Call,
        status: int,
        version: int,
        reason: str,
        headers: urllib3.HTTPHeaderDict,
        msg: HTTPMessage,
        method: str | None,
    ) -> None:
        wire: Any = _Wire(call, msg)
        super().__init__(
            wire,
            headers,
            status,
            version=version,
            reason=reason,
            preload_content=False,
            decode_content=False,
            original_response=wire,
            request_method=method,
        )

    @classmethod
    def of_head(cls, call: Call, head: Message, method: str | None) -> "Raw":
        version = {"HTTP/1.0": 10, "HTTP/2": 20}.get(head["version"], 11)
        headers, msg = urllib3.HTTPHeaderDict(head["headers"]), HTTPMessage()
        for name, value in head["headers"]:
            msg[name] = value
        return cls(call, head["status"], version, head["reason"], headers, msg, method)

    @classmethod
    def like(cls, call: Call, raw: Any, method: str | None) -> "Raw":
        msg = getattr(raw._original_response, "msg", None)
        return cls(
            call, raw.status, raw.version, raw.reason, raw.headers, HTTPMessage() if msg is None else msg, method
        )

    def stream(self, amt: int | None = PIECE, decode_content: bool | None = None) -> Generator[bytes, None, None]:
        """Gives each piece as it comes, where urllib3 would wait until it had `amt` bytes."""
        while piece := self.read1(amt, decode_content):
            yield piece
