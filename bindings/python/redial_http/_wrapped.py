"""A call whose attempts the user's own client sends, when the engine asks for one."""

import json
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from itertools import chain
from socket import gaierror
from ssl import SSLEOFError, SSLError
from typing import Any, NamedTuple

from ._call import AsyncCall, BaseCall, Call, Headers, Message, Outgoing, next_piece
from ._options import OnRetry, Options, engine_for
from ._report import KEY, chain_of

# By these a caller speaks to redial. They are not sent.
OWN_HEADERS = ("redial-scope", "redial-cost")

# They no longer hold for a body that the library has decoded.
_OF_THE_WIRE = ("content-encoding", "content-length")

_OF_THE_CLIENT = {
    "timeout": "give the client its own timeout",
    "system_proxy": "give the client its own proxy settings",
    "root_certificates": "give the client its own verify",
}

# The list has an item while its attempt lasts. A task that the attempt has started keeps the variable for longer.
_attempt: ContextVar[list[bool] | None] = ContextVar("redial_http", default=None)


def is_within_attempt() -> bool:
    """Whether a call that is made now is part of one that redial handles already."""
    return bool(_attempt.get())


class Wrapping:
    """The engine for some options."""

    def __init__(self, options: Options) -> None:
        given: Mapping[str, object] = options
        for name, advice in _OF_THE_CLIENT.items():
            if given.get(name) is not None:
                raise ValueError(f"{name} cannot apply when your own client sends; {advice}")
        self.engine = engine_for(options)
        self.on_retry: OnRetry | None = options.get("on_retry")


class Received(NamedTuple):
    """The response to one attempt."""

    response: Any
    status: int
    headers: Headers
    # Of its body, as `headers` describe it.
    pieces: Any
    close: Callable[[], Any]


def decoded(headers: Mapping[str, str]) -> Headers:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_THE_WIRE]


def connect_cause(error: BaseException) -> str:
    """Why a connection was not made."""
    for link in chain_of(error):
        if isinstance(link, gaierror):
            return "dns"
        if isinstance(link, ConnectionRefusedError):
            return "connection-refused"
        if isinstance(link, SSLError) and not isinstance(link, SSLEOFError):
            return "tls"
    return "connect"


class _Attempts(BaseCall):
    """`cause_of` names the cause of the library's exception. It says "cancelled" of one that is none of the
    network's, which ends the call as maybe served."""

    def __init__(self, request: Outgoing, cause_of: Callable[[Exception], str]) -> None:
        super().__init__(request)
        self._cause_of = cause_of
        self._failure: tuple[str, Exception] | None = None
        self._is_open = self._is_watched = False
        self.received: Received | None = None
        # What the engine has seen of the body, and the caller has not.
        self.ahead: deque[bytes | Exception] = deque()

    def hand_over(self, chosen: Message) -> bool:
        """Returns whether the caller must read the body through this call."""
        self._is_watched = chosen["wants"] == "body"
        return chosen["wants"] != "nothing" or bool(self.ahead)

    def _answered(self, received: Received) -> None:
        self.received, self._is_open, self._failure = received, True, None
        self.ahead.clear()
        self._handle.answered(received.status, received.headers)

    def _failed(self, error: Exception) -> None:
        self._failure = self._cause_of(error), error
        self._handle.failed(self._failure[0], type(error).__name__)

    def _error(self, failure: Message) -> Exception:
        if self._failure and self._failure[0] == failure["cause"]:
            return self._failure[1]
        return super()._error(failure)

    def _tell(self, piece: bytes | Exception) -> None:
        if isinstance(piece, bytes):
            self._handle.write(piece)
        else:
            self._handle.cut(type(piece).__name__)

    def _show(self, piece: bytes | Exception) -> None:
        """Has the engine see a piece before the caller does."""
        if self._is_watched or isinstance(piece, Exception):
            self._tell(piece)
            while (event := self._handle.poll()) is not None:
                message = json.loads(event) if isinstance(event, str) else None
                if not message or message["kind"] == "failed":
                    self.report.text = (message and message["report"]) or self.report.text
                    self._is_watched = False
                    break
                self._note(message)

    def _give(self, piece: bytes | Exception) -> bytes:
        if not (isinstance(piece, bytes) and piece):
            self._has_ended = True
            self.cancel()
        if isinstance(piece, Exception):
            setattr(piece, KEY, self.report.text)
            raise piece
        return piece


class WrappedCall(_Attempts, Call):
    def run(
        self, wrapping: Wrapping, body: bytes | Iterator[bytes], attempt: Callable[["WrappedCall"], Received]
    ) -> Message:
        self._attempt = attempt
        try:
            return self.send(wrapping.engine, body)
        finally:
            self._failure = None

    def stream(self) -> Iterator[bytes]:
        """The body of an attempt, if it came as a stream."""
        return chain([self.held or b""], self._upload if self._has_more else ())

    def read(self) -> bytes:
        if not self.received or self._has_ended:
            return super().read()
        if self.ahead:
            return self._give(self.ahead.popleft())
        piece = self._take(self.received)
        self._show(piece)
        return self._give(piece)

    def close(self) -> None:
        self.cancel()
        self._release()

    def _act(self, kind: str) -> None:
        if kind == "send":
            self._release()
            token = _attempt.set(lasts := [True])
            try:
                self._answered(self._attempt(self))
            except Exception as error:
                self._failed(error)
            finally:
                lasts.clear()
                _attempt.reset(token)
        elif kind == "read" and self.received:
            self.ahead.append(self._take(self.received))
            self._tell(self.ahead[-1])

    def _take(self, received: Received) -> bytes | Exception:
        piece: bytes | Exception
        try:
            piece = bytes(next(filter(None, received.pieces), b""))
        except Exception as error:
            piece = error
        if not (isinstance(piece, bytes) and piece):
            self._release()
        return piece

    def _release(self) -> None:
        if self.received and self._is_open:
            self._is_open = False
            self.received.close()


class AsyncWrappedCall(_Attempts, AsyncCall):
    async def run(
        self,
        wrapping: Wrapping,
        body: bytes | AsyncIterator[bytes],
        attempt: Callable[["AsyncWrappedCall"], Awaitable[Received]],
    ) -> Message:
        self._attempt = attempt
        try:
            return await self.send(wrapping.engine, body)
        finally:
            self._failure = None

    async def stream(self) -> AsyncIterator[bytes]:
        """The body of an attempt, if it came as a stream."""
        yield self.held or b""
        while self._has_more and (piece := await next_piece(self._upload)):
            yield piece

    async def read(self) -> bytes:
        if not self.received or self._has_ended:
            return await super().read()
        if self.ahead:
            return self._give(self.ahead.popleft())
        piece = await self._take(self.received)
        self._show(piece)
        return self._give(piece)

    async def close(self) -> None:
        self.cancel()
        await self._release()

    async def _act(self, kind: str) -> None:
        if kind == "send":
            await self._release()
            token = _attempt.set(lasts := [True])
            try:
                self._answered(await self._attempt(self))
            except Exception as error:
                self._failed(error)
            finally:
                lasts.clear()
                _attempt.reset(token)
        elif kind == "read" and self.received:
            self.ahead.append(await self._take(self.received))
            self._tell(self.ahead[-1])

    async def _take(self, received: Received) -> bytes | Exception:
        piece: bytes | Exception
        try:
            piece = await next_piece(received.pieces)
        except Exception as error:
            piece = error
        if not (isinstance(piece, bytes) and piece):
            await self._release()
        return piece

    async def _release(self) -> None:
        if self.received and self._is_open:
            self._is_open = False
            await self.received.close()
