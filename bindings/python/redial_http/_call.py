"""One call, as a thread or a task sees it. The engine decides everything; this only passes on its events."""

import itertools
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from inspect import isawaitable
from typing import Any, TypeAlias

from . import _native
from ._inbox import greenlet_inbox, task_inbox
from ._options import OnRetry
from ._report import KEY, Attempt, Latest, Retry

# A streamed body is held up to this size, so that it can be sent again. OpenAI takes audio of 25 MB.
_LARGEST_REPLAYED = 32 << 20

_LENGTH = ("content-length", b"content-length")

# The messages after which the caller has its response.
_ANSWERS = ("head", "chosen", "unhandled")

Message: TypeAlias = dict[str, Any]
Headers: TypeAlias = Sequence[tuple[str | bytes, str | bytes]]

# The path and the query, and the seconds to connect, to read and to write.
Wire: TypeAlias = tuple[str, float | None, float | None, float | None]

_log = logging.getLogger("redial_http")
_numbers = itertools.count()

# Faster than json.loads, whose whitespace checks take longer than parsing these short messages.
parse = json.JSONDecoder().raw_decode


class BaseCall:
    """`error` makes the host library's exception from a cause and a message. `wire` is None if the user's own client
    sends."""

    def __init__(
        self,
        method: str,
        url: str,
        headers: Headers,
        on_retry: OnRetry | None,
        error: Callable[[str, str], Exception],
        wire: Wire | None = None,
    ) -> None:
        self._method, self._url, self._headers = method, url, headers
        self._on_retry, self._new_error, self._wire = on_retry, error, wire
        self._number = next(_numbers)
        self._has_ended = self._has_more = False
        self.report = Latest()
        self.held: bytes | None = None
        """A body that came as a stream, or its start if it is too large to send again."""

    @property
    def whole_body(self) -> bytes | None:
        """All of a body that came as a stream, for the library to send again after a redirect."""
        return None if self._has_more else self.held

    def canceller(self) -> Callable[[], None]:
        """Cancels the call without keeping it, or its response, alive."""
        return self._handle.cancel

    def _start(self, engine: _native.Engine, body: bytes, inbox: _native.Inbox | None) -> None:
        request = self._method, self._url, self._headers, body or None, self._has_more, self._wire
        self._handle = engine.start(request, inbox, self._number)

    def _hold(self, start: bytearray) -> bytes:
        stated = [value for name, value in self._headers if name.lower() in _LENGTH]
        if stated and not start and stated[0] not in ("0", b"0"):
            raise self._new_error("invalid-request", "the body has a length, but its stream has been read already")
        self.held, self._has_more = bytes(start), len(start) > _LARGEST_REPLAYED
        return self.held

    def _note(self, message: Message) -> object:
        """Returns what `on_retry` returns, if it is called."""
        kind = message["kind"]
        self.report.text = message.get("report") or self.report.text
        if kind == "failed":
            error = self._error(message)
            setattr(error, KEY, message["report"])
            raise error
        if kind == "notice":
            _log.warning("%s", message["message"])
        elif kind == "retry":
            _log.info("%s: %s", message["origin"], message["message"])
            if self._on_retry:
                fields = {name: message[name] for name in ("origin", "number", "allowed", "message")}
                return self._on_retry(Retry(attempt=Attempt(**message["attempt"]), **fields))
        return None

    def _error(self, failure: Message) -> Exception:
        return self._new_error(failure["cause"], failure["message"])


class Call(BaseCall):
    def send(self, engine: _native.Engine, body: bytes | Iterator[bytes]) -> Message:
        self._inbox = greenlet_inbox()
        if not isinstance(body, bytes):
            self._upload, start = filter(None, body), bytearray()
            while len(start) <= _LARGEST_REPLAYED and (piece := next(self._upload, None)):
                start += piece
            body = self._hold(start)
        self._start(engine, body, self._inbox.native if self._inbox else None)
        answer: Message = self._next()
        return answer

    def read(self) -> bytes:
        """The next piece of the body, which is empty at its end."""
        piece: bytes = b"" if self._has_ended else self._next()
        self._has_ended = not piece
        return piece

    def close(self) -> None:
        self._handle.cancel()

    def _next(self) -> Any:
        try:
            while not isinstance(event := self._handle.poll() if self._inbox else self._handle.wait(), bytes):
                if event is not None:
                    message = parse(event)[0]
                    if message["kind"] in _ANSWERS:
                        self.report.text = message.get("report", "")
                        return message
                    self._act(message)
                elif self._inbox:
                    self._inbox.wait_for(self._number)
        except BaseException:
            self.close()
            raise
        return event

    def _act(self, message: Message) -> None:
        if message["kind"] == "more":
            self._handle.write(bytes(next(self._upload, b"")))
        else:
            self._note(message)


class AsyncCall(BaseCall):
    async def send(self, engine: _native.Engine, body: bytes | AsyncIterator[bytes]) -> Message:
        self._inbox = task_inbox()
        if not isinstance(body, bytes):
            self._upload, start = body, bytearray()
            while len(start) <= _LARGEST_REPLAYED and (piece := await next_piece(body)):
                start += piece
            body = self._hold(start)
        self._start(engine, body, self._inbox.native)
        answer: Message = await self._next()
        return answer

    async def read(self) -> bytes:
        """The next piece of the body, which is empty at its end."""
        piece: bytes = b"" if self._has_ended else await self._next()
        self._has_ended = not piece
        return piece

    async def close(self) -> None:
        self._handle.cancel()

    async def _next(self) -> Any:
        try:
            while not isinstance(event := self._handle.poll(), bytes):
                if event is None:
                    await self._inbox.news_of(self._number)
                    continue
                message = parse(event)[0]
                if message["kind"] in _ANSWERS:
                    self.report.text = message.get("report", "")
                    return message
                await self._act(message)
        except BaseException:
            await self.close()
            raise
        return event

    async def _act(self, message: Message) -> None:
        if message["kind"] == "more":
            self._handle.write(await next_piece(self._upload))
        elif isawaitable(result := self._note(message)):
            await result


async def next_piece(pieces: AsyncIterator[bytes]) -> bytes:
    async for piece in pieces:
        if piece:
            return bytes(piece)
    return b""
