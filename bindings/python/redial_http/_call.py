"""One call, as a thread or a task sees it. The engine decides everything; this only passes on its events."""

import itertools
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from inspect import isawaitable
from typing import Any, NamedTuple, TypedDict, cast

from . import _native
from ._inbox import current_inbox
from ._options import OnRetry
from ._report import KEY, Attempt, Latest, Retry

# A streamed body is held up to this size, so that it can be sent again. OpenAI takes audio of 25 MB.
_LARGEST_REPLAYED = 32 << 20

_log = logging.getLogger("redial_http")
_numbers = itertools.count()


class Outgoing(NamedTuple):
    method: str
    url: str
    target: str
    headers: list[tuple[str, bytes]]
    # The seconds to connect, to read and to write.
    timeouts: tuple[float | None, float | None, float | None]
    on_retry: OnRetry | None
    # Makes the host library's exception from a cause and a message.
    error: Callable[[str, str], Exception]


class Head(TypedDict):
    status: int
    reason: str
    version: str
    headers: list[tuple[str, str]]
    report: str


class _Call:
    def __init__(self, request: Outgoing) -> None:
        self._request = request
        self._has_ended = False
        self.report = Latest()
        self.held: bytes | None = None
        """All of a body that came as a stream, for the library to send again after a redirect."""

    def close(self) -> None:
        self._handle.cancel()

    def _start(self, engine: _native.Engine, body: bytes, inbox: _native.Inbox | None, number: int, more: bool) -> None:
        method, url, target, headers, timeouts, *_ = self._request
        self._handle = engine.start((method, url, target, headers, body or None, more, timeouts), inbox, number)

    def _hold(self, start: bytearray) -> tuple[bytes, bool]:
        """The start of a streamed body, and whether there is more."""
        if len(start) > _LARGEST_REPLAYED:
            return bytes(start), True
        stated = [value for name, value in self._request.headers if name.lower() == "content-length"]
        if stated and not start and stated != [b"0"]:
            raise self._request.error("invalid-request", "the body has a length, but its stream has been read already")
        self.held = bytes(start)
        return self.held, False

    def _note(self, message: dict[str, Any]) -> object:
        """Returns what `on_retry` returns, if it is called."""
        kind = message.pop("kind")
        self.report.text = message.get("report") or self.report.text
        if kind == "failed":
            error = self._request.error(message["cause"], message["message"])
            setattr(error, KEY, message["report"])
            raise error
        if kind == "notice":
            _log.warning("%s", message["message"])
        elif kind == "retry":
            _log.info("%s: %s", message["origin"], message["message"])
            if self._request.on_retry:
                return self._request.on_retry(Retry(attempt=Attempt(**message.pop("attempt")), **message))
        return None


class Call(_Call):
    def send(self, engine: _native.Engine, body: bytes | Iterator[bytes]) -> Head:
        has_more = False
        if not isinstance(body, bytes):
            self._upload, start = filter(None, body), bytearray()
            while len(start) <= _LARGEST_REPLAYED and (piece := next(self._upload, None)):
                start += piece
            body, has_more = self._hold(start)
        self._start(engine, body, None, 0, has_more)
        return cast(Head, self._next())

    def read(self) -> bytes:
        """The next piece of the body, which is empty at its end."""
        piece = b"" if self._has_ended else cast(bytes, self._next())
        self._has_ended = not piece
        return piece

    def _next(self) -> object:
        try:
            while isinstance(event := self._handle.wait(), str):
                message = json.loads(event)
                if message["kind"] == "head":
                    self.report.text = message["report"]
                    return message
                if message["kind"] == "more":
                    self._handle.write(bytes(next(self._upload, b"")))
                self._note(message)
        except BaseException:
            self.close()
            raise
        return event


class AsyncCall(_Call):
    async def send(self, engine: _native.Engine, body: bytes | AsyncIterator[bytes]) -> Head:
        self._inbox, self._number, has_more = current_inbox(), next(_numbers), False
        if not isinstance(body, bytes):
            self._upload, start = body, bytearray()
            while len(start) <= _LARGEST_REPLAYED and (piece := await self._next_upload()):
                start += piece
            body, has_more = self._hold(start)
        self._start(engine, body, self._inbox.native, self._number, has_more)
        return cast(Head, await self._next())

    async def read(self) -> bytes:
        """The next piece of the body, which is empty at its end."""
        piece = b"" if self._has_ended else cast(bytes, await self._next())
        self._has_ended = not piece
        return piece

    async def _next(self) -> object:
        try:
            while not isinstance(event := self._handle.poll(), bytes):
                if event is None:
                    await self._inbox.news_of(self._number)
                    continue
                message = json.loads(event)
                if message["kind"] == "head":
                    self.report.text = message["report"]
                    return message
                if message["kind"] == "more":
                    self._handle.write(await self._next_upload())
                if isawaitable(result := self._note(message)):
                    await result
        except BaseException:
            self.close()
            raise
        return event

    async def _next_upload(self) -> bytes:
        async for piece in self._upload:
            if piece:
                return bytes(piece)
        return b""
