"""Transports for httpx, and for httpx2, which the packages of OpenAI and Anthropic take.

The two have the same design and different classes, so each request is answered with those of its own library.
"""

import sys
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._call import AsyncCall, BaseCall, Call, Message
from ._options import USE_WRAP, OnRetry, Options, engine_for
from ._report import KEY, Latest
from ._wrapped import is_within_attempt

if sys.version_info >= (3, 11):
    from typing import Self, Unpack
else:
    from typing_extensions import Self, Unpack

if TYPE_CHECKING:
    import httpx
    import httpx2

    class _Base(httpx.BaseTransport, httpx2.BaseTransport): ...  # type: ignore[misc]

    class _AsyncBase(httpx.AsyncBaseTransport, httpx2.AsyncBaseTransport): ...  # type: ignore[misc]
else:
    _Base = _AsyncBase = object

_Call = TypeVar("_Call", bound=BaseCall)

_ONLY_SENDING: Options = {"retries": 0, "no_gate": True, "replay": None, "replay_age": None}

# Any other cause is a ConnectError: nothing was sent.
_ERRORS = {
    "invalid-request": "LocalProtocolError",
    "held": "PoolTimeout",
    "connect-timeout": "ConnectTimeout",
    "proxy": "ProxyError",
    "stream-refused": "RemoteProtocolError",
    "dropped": "RemoteProtocolError",
    "timeout": "ReadTimeout",
    "cancelled": "ReadError",
    "body-cut": "RemoteProtocolError",
    "body-timeout": "ReadTimeout",
}


class _Native:
    def __init__(self, **options: Unpack[Options]) -> None:
        self._options, self._engine, self._on_retry = options, engine_for(options), options.get("on_retry")
        _warn_of_proxies()

    def _engine_now(self) -> _native.Engine:
        """Inside a wrapped client's attempt, retries, gate and replay are off, since the outer call has them."""
        return engine_for(self._options | _ONLY_SENDING) if is_within_attempt() else self._engine


class Transport(_Native, _Base):
    """For `httpx.Client(transport=...)`. Transports with the same options share their gates."""

    def handle_request(self, request: Any) -> Any:
        library = library_of(request.__class__)
        call = library.call(Call, request, self._on_retry)
        body = library.body_in_memory(request)
        head = call.send(self._engine_now(), iter(request.stream) if body is None else body)
        library.keep_body(request, call.whole_body)
        return library.response(head, library.body(call), call.report)

    def close(self) -> None:
        """Does nothing. Its connections are shared, and close when they have been idle for 90 s."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object = None, exc_value: object = None, traceback: object = None) -> None:
        pass


class AsyncTransport(_Native, _AsyncBase):
    """For `httpx.AsyncClient(transport=...)`. Transports with the same options share their gates."""

    async def handle_async_request(self, request: Any) -> Any:
        library = library_of(request.__class__)
        call = library.call(AsyncCall, request, self._on_retry)
        body = library.body_in_memory(request)
        head = await call.send(self._engine_now(), aiter(request.stream) if body is None else body)
        library.keep_body(request, call.whole_body)
        return library.response(head, library.async_body(call), call.report)

    async def aclose(self) -> None:
        """Does nothing. Its connections are shared, and close when they have been idle for 90 s."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, exc_type: object = None, exc_value: object = None, traceback: object = None) -> None:
        pass


class _Body:
    def __init__(self, call: Call) -> None:
        self._call = call

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._call.read, b"")

    def close(self) -> None:
        self._call.close()


class _AsyncBody:
    def __init__(self, call: AsyncCall) -> None:
        self._call = call

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if piece := await self._call.read():
            return piece
        raise StopAsyncIteration

    async def aclose(self) -> None:
        await self._call.close()


class _Stream:
    def __init__(self, pieces: Callable[[], Any]) -> None:
        self._pieces = pieces

    def __iter__(self) -> Any:
        return self._pieces()


class _AsyncStream:
    def __init__(self, pieces: Callable[[], Any]) -> None:
        self._pieces = pieces

    def __aiter__(self) -> Any:
        return self._pieces()


class Library:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.body = type("Body", (_Body, module.SyncByteStream), {})
        self.async_body = type("AsyncBody", (_AsyncBody, module.AsyncByteStream), {})
        self.stream = type("Stream", (_Stream, module.SyncByteStream), {})
        self.async_stream = type("AsyncStream", (_AsyncStream, module.AsyncByteStream), {})

    def body_in_memory(self, request: Any) -> bytes | None:
        return request.read() if isinstance(request.stream, self.module.ByteStream) else None

    def keep_body(self, request: Any, body: bytes | None) -> None:
        if body is not None:
            request.stream = self.module.ByteStream(body)

    def call(self, kind: type[_Call], request: Any, on_retry: OnRetry | None) -> _Call:
        url, timeouts = str(request.url), request.extensions.get("timeout", {})
        if not url.startswith(("http://", "https://")):
            raise self.module.UnsupportedProtocol("the URL must start with http:// or https://", request=request)
        error = partial(self.error, request)
        if request.extensions.get("sni_hostname"):
            raise ValueError(f"this transport cannot apply sni_hostname; {USE_WRAP}")
        target = request.extensions.get("target", request.url.raw_path).decode()
        wire = target, timeouts.get("connect"), timeouts.get("read"), timeouts.get("write")
        return kind(request.method, url, request.headers.raw, on_retry, error, wire)

    def response(self, head: Message, body: object, report: Latest) -> Any:
        return self.module.Response(
            head["status"],
            headers=[(name.encode(), value.encode("latin-1")) for name, value in head["headers"]],
            stream=body,
            extensions={
                "http_version": head["version"].encode(),
                "reason_phrase": head["reason"].encode("latin-1"),
                KEY: report,
            },
        )

    def error(self, request: Any, cause: str, message: str) -> Exception:
        is_stalled_upload = cause == "timeout" and "takes no more of the request" in message
        name = "WriteTimeout" if is_stalled_upload else _ERRORS.get(cause, "ConnectError")
        error: Exception = getattr(self.module, name)(message, request=request)
        return error


@cache
def library_of(request_type: type) -> Library:
    packages = (base.__module__.partition(".")[0] for base in request_type.__mro__)
    return Library(sys.modules[next(name for name in packages if name in ("httpx", "httpx2"))])


def _warn_of_proxies() -> None:
    """Warns of a client with `proxy=`, since httpx then silently bypasses its transport."""
    for module in filter(None, map(sys.modules.get, ["httpx", "httpx2"])):
        _watch(module.Client)
        _watch(module.AsyncClient)


@cache
def _watch(client_type: Any) -> None:
    init = client_type.__init__

    @wraps(init)
    def checked(self: object, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("proxy") and isinstance(kwargs.get("transport"), Transport | AsyncTransport):
            warnings.warn(f"with proxy=, httpx does not use redial's transport; {USE_WRAP}", stacklevel=2)
        init(self, *args, **kwargs)

    client_type.__init__ = checked
