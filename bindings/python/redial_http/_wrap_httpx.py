"""Wraps an httpx or httpx2 client at the point where it sends one request: below its redirects, auth and hooks, and
above its mounts and transports."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from ._httpx import AsyncTransport, Library, Transport, library_of
from ._report import KEY
from ._wrapped import (
    OWN_HEADERS,
    AsyncWrappedCall,
    Received,
    WrappedCall,
    Wrapping,
    connect_cause,
    decoded,
    has_own_headers,
    is_within_attempt,
)

# Causes by exception class. The first match in the exception's MRO wins.
_CAUSES = {
    "UnsupportedProtocol": "invalid-request",
    "LocalProtocolError": "cancelled",
    "ProxyError": "proxy",
    "ConnectTimeout": "connect-timeout",
    # The client's own pool is full, which says nothing of the server.
    "PoolTimeout": "invalid-request",
    "TimeoutException": "timeout",
    "TransportError": "dropped",
}

# These transports call an in-process app, so redial handles that app's outgoing requests instead.
_IN_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")

_NATIVE = (Transport, AsyncTransport)

# The pools whose own retries have been turned off, with how many they had.
silenced_pools: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


def send(wrapping: Wrapping, own_send: Callable[[Any, Any], Any], client: Any, request: Any) -> Any:
    library, headers = library_of(request.__class__), request.headers.raw
    body = library.body_in_memory(request)
    if _is_handled(client, request) or (body is None and not hasattr(request.stream, "__iter__")):
        return own_send(client, request)

    def attempt(call: WrappedCall) -> Received:
        if call.held is None and not has_own_headers(headers):
            response = own_send(client, request)
        else:
            with _AsSent(request, None if call.held is None else library.stream(call.stream)):
                response = own_send(client, request)
        if response.is_closed:
            return response, response.status_code, decoded(response.headers), iter([response.content]), tuple
        return response, response.status_code, response.headers.raw, iter(response.stream), response.stream.close

    call = WrappedCall(request.method, str(request.url), headers, wrapping.on_retry, partial(library.error, request))
    message = call.run(wrapping, iter(request.stream) if body is None else body, attempt, partial(_cause_of, library))
    if message["kind"] == "unhandled":
        return own_send(client, request)
    if message["kind"] == "head":
        return _replayed(client, request, library.response(message, library.body(call), call.report))
    response, is_read_here = call.hand_over(message)
    response.extensions[KEY] = call.report
    if is_read_here and response.is_closed:
        while call.read():
            pass
    elif is_read_here:
        response.stream = library.body(call)
    return response


async def send_async(
    wrapping: Wrapping, own_send: Callable[[Any, Any], Awaitable[Any]], client: Any, request: Any
) -> Any:
    library, headers = library_of(request.__class__), request.headers.raw
    body = library.body_in_memory(request)
    if _is_handled(client, request) or (body is None and not hasattr(request.stream, "__aiter__")):
        return await own_send(client, request)

    async def attempt(call: AsyncWrappedCall) -> Received:
        if call.held is None and not has_own_headers(headers):
            response = await own_send(client, request)
        else:
            with _AsSent(request, None if call.held is None else library.async_stream(call.stream)):
                response = await own_send(client, request)
        if response.is_closed:
            return response, response.status_code, decoded(response.headers), _once(response.content), response.aclose
        return response, response.status_code, response.headers.raw, aiter(response.stream), response.stream.aclose

    error, cause_of = partial(library.error, request), partial(_cause_of, library)
    call = AsyncWrappedCall(request.method, str(request.url), headers, wrapping.on_retry, error)
    message = await call.run(wrapping, aiter(request.stream) if body is None else body, attempt, cause_of)
    if message["kind"] == "unhandled":
        return await own_send(client, request)
    if message["kind"] == "head":
        return _replayed(client, request, library.response(message, library.async_body(call), call.report))
    response, is_read_here = call.hand_over(message)
    response.extensions[KEY] = call.report
    if is_read_here and response.is_closed:
        while await call.read():
            pass
    elif is_read_here:
        response.stream = library.async_body(call)
    return response


def _is_handled(client: Any, request: Any) -> bool:
    transport = client._transport_for_url(request.url)
    if is_within_attempt() or isinstance(transport, _NATIVE) or type(transport).__name__ in _IN_PROCESS:
        return True
    # HTTPTransport(retries=...) would connect several times for each of our attempts.
    pool: Any = getattr(transport, "_pool", None)
    if getattr(pool, "_retries", 0):
        silenced_pools[pool], pool._retries = pool._retries, 0
    return False


class _AsSent:
    """Temporarily gives the request the attempt's body stream, and removes redial's own headers."""

    def __init__(self, request: Any, stream: object) -> None:
        self._request, self._stream = request, stream

    def __enter__(self) -> None:
        request = self._request
        self._before = request.stream, request.headers
        request.stream = self._stream or request.stream
        if any(name in request.headers for name in OWN_HEADERS):
            request.headers = request.headers.copy()
            for name in OWN_HEADERS:
                request.headers.pop(name, None)

    def __exit__(self, *_: object) -> None:
        stream, self._request.headers = self._before
        if self._request.stream is self._stream:
            self._request.stream = stream


def _cause_of(library: Library, error: Exception) -> str:
    if isinstance(error, library.module.ConnectError):
        return connect_cause(error)
    names = (base.__name__ for base in type(error).__mro__ if isinstance(error, library.module.TransportError))
    return next(filter(None, map(_CAUSES.get, names)), "cancelled")


def _replayed(client: Any, request: Any, response: Any) -> Any:
    response.request, response.elapsed = request, timedelta()
    response.default_encoding = client._default_encoding
    return response


async def _once(piece: bytes) -> AsyncIterator[bytes]:
    yield piece
