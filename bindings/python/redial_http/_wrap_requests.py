"""Wraps a requests.Session, between the session and its adapters."""

import ssl
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict

from ._call import Headers, Message
from ._report import KEY
from ._requests import PIECE, Adapter, Raw, error_for, pieces_of
from ._wrapped import (
    OWN_HEADERS,
    Received,
    WrappedCall,
    Wrapping,
    connect_cause,
    decoded,
    has_own_headers,
    is_within_attempt,
)


def stand_in_for(adapter: Any, wrapping: Wrapping) -> Any:
    return adapter if is_within_attempt() or isinstance(adapter, Adapter) else _StandIn(wrapping, adapter)


class _StandIn:
    def __init__(self, wrapping: Wrapping, adapter: Any) -> None:
        self._wrapping, self._adapter = wrapping, adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def send(self, request: Any, **settings: Any) -> Any:
        if not str(request.url).lower().startswith(("http://", "https://")):
            return self._adapter.send(request, **settings)
        headers = _lines(request.headers)
        call = WrappedCall(request.method, request.url, headers, self._wrapping.on_retry, partial(error_for, request))
        attempt = partial(_attempt, _without_retries(self._adapter), request, has_own_headers(headers), settings)
        message = call.run(self._wrapping, pieces_of(request.body), attempt, _cause_of)
        if message["kind"] == "chosen":
            response = _hand_over(call, message)
            response.request = request if call.held is not None else response.request
        elif message["kind"] == "unhandled":
            return attempt(call)[0]
        else:
            response = HTTPAdapter.build_response(self._adapter, request, Raw.of_head(call, message, request.method))
        setattr(response, KEY, call.report)
        return response


def _attempt(adapter: Any, request: Any, has_own: bool, settings: dict[str, Any], call: WrappedCall) -> Received:
    if call.held is not None or has_own:
        request = request.copy()
        for name in OWN_HEADERS:
            request.headers.pop(name, None)
        if call.held is not None:
            request.body = call.stream() if call.whole_body is None else call.whole_body
    response = adapter.send(request, **settings)
    if not _is_on_wire(response):
        return response, response.status_code, decoded(response.headers), _content(response), tuple
    raw = response.raw
    pieces = iter(partial(raw.read1, PIECE, decode_content=False), b"")
    return response, response.status_code, _lines(response.headers), pieces, partial(_close, raw)


def _lines(headers: Any) -> Headers:
    """Uses `lower_items` if it can, since `items` would look each name up again."""
    return list(headers.lower_items() if type(headers) is CaseInsensitiveDict else headers.items())


def _hand_over(call: WrappedCall, chosen: Message) -> Any:
    response, is_read_here = call.hand_over(chosen)
    if not is_read_here:
        return response
    raw = response.raw
    if not (chosen["wants"] == "body" or call.ahead):
        # Leave `raw` in place, since some callers take its socket.
        if getattr(raw, "connection", None) and _is_on_wire(response):
            raw.release_conn = partial(_release, weakref.ref(raw), call.canceller())
    elif _is_on_wire(response):
        response.raw = Raw.like(call, raw, response.request.method)
    else:
        while call.read():
            pass
    return response


def _is_on_wire(response: Any) -> bool:
    """A mock may have read its body already, or have one of another kind."""
    return (
        response._content is False and isinstance(response.raw, urllib3.HTTPResponse) and hasattr(response.raw, "read1")
    )


def _content(response: Any) -> Iterator[bytes]:
    yield response.content or b""


def _close(raw: Any) -> None:
    raw.close()
    raw.release_conn()


def _release(raw_ref: "weakref.ref[Any]", cancel: Callable[[], None]) -> None:
    cancel()
    if (raw := raw_ref()) is not None:
        type(raw).release_conn(raw)


def _without_retries(adapter: Any) -> Any:
    """A copy with the same pools and no retries, since urllib3's would multiply ours and bypass the gate."""
    retries = getattr(adapter, "max_retries", None)
    if not isinstance(retries, urllib3.Retry) or retries.total in (0, False):
        return adapter
    twin = object.__new__(type(adapter))
    vars(twin).update(vars(adapter), max_retries=urllib3.Retry(0, read=False))
    return twin


def _cause_of(error: Exception) -> str:
    reason = getattr(error.args[0], "reason", None) if error.args else None
    if isinstance(error, requests.ConnectTimeout):
        return "connect-timeout"
    if isinstance(reason, urllib3.exceptions.NewConnectionError):
        return connect_cause(reason)
    if isinstance(reason, urllib3.exceptions.ProxyError):
        is_unconnected = isinstance(reason.original_error, urllib3.exceptions.ConnectTimeoutError)
        return connect_cause(reason) if is_unconnected else "cancelled"
    if isinstance(error, requests.exceptions.SSLError):
        is_rejected = reason and isinstance(reason.args[0], ssl.SSLCertVerificationError)
        return "tls" if is_rejected else "cancelled"
    if isinstance(error, requests.Timeout):
        return "timeout"
    return "dropped" if isinstance(error, requests.ConnectionError) else "cancelled"
