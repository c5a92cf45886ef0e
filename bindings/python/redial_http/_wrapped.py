"""A call whose attempts the user's own client sends, when the engine asks for one."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import chain
from socket import gaierror
from ssl import SSLEOFError, SSLError
from typing import Any, TypeAlias

from ._call import AsyncCall, BaseCall, Call, Headers, Message, next_piece, parse
from ._options import OnRetry, Options, engine_for
from ._report import KEY, chain_of

# Headers that configure redial. They are not sent.
OWN_HEADERS = ("redial-scope", "redial-cost")
_OWN_BYTES = tuple(map(str.encode, OWN_HEADERS))

# Headers that are no longer true once the library has decoded the body.
_OF_THE_WIRE = ("content-encoding", "content-length")

_OF_THE_CLIENT = {
    "timeout": "give the client its own timeout",
    "system_proxy": "give the client its own proxy settings",
    "root_certificates": "give the client its own verify",
}

# The list is non-empty during an attempt. It is emptied afterwards, since tasks that the attempt started keep it.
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


# One attempt's response object, status, headers, body chunks (encoded as the headers say), and close function.
Received: TypeAlias = tuple[Any, int, Iterable[tuple[str | bytes, str | bytes]], Any, Callable[[], Any]]


def has_own_headers(headers: Headers) -> bool:
    return any(name.lower() in (_OWN_BYTES if isinstance(name, bytes) else OWN_HEADERS) for name, _ in headers)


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
    # Maps the library's exception to a cause. A non-network exception maps to "cancelled", which ends the call as maybe
    # served.
    _cause_of: Callable[[Exception], str]

    _failure: tuple[str, Exception] | None = None
    _response: Any = None
    _pieces: Any = None
    _close: Callable[[], Any] | None = None
    _is_handed_over = _is_watched = False

    # What the engine has seen of the body, and the caller has not.
    ahead: deque[bytes | Exception]

    def hand_over(self, chosen: Message) -> tuple[Any, bool]:
        """Gives up the last attempt's response, and says whether its body must be read through this call."""
        response, self._response = self._response, None
        self._is_handed_over, self._is_watched = True, chosen["wants"] == "body"
        if chosen["added"]:
            response.headers.update([chosen["added"]])
        return response, chosen["wants"] != "nothing" or bool(self.ahead)

    def _answered(self, received: Received) -> None:
        self._response, status, headers, self._pieces, self._close = received
        self._failure, self.ahead = None, deque()
        self._handle.answered(status, headers)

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
        self._tell(piece)
        while isinstance(event := self._handle.poll(), str):
            message = parse(event)[0]
            if message["kind"] == "failed":
                self.report.text = message["report"] or self.report.text
                break
            self._note(message)
        if event is not None:
            self._is_watched = False

    def _end(self, last: bytes | Exception) -> bytes:
        self._has_ended = True
        self._handle.cancel()
        if isinstance(last, Exception):
            setattr(last, KEY, self.report.text)
            raise last
        return last


class WrappedCall(_Attempts, Call):
    def run(
        self,
        wrapping: Wrapping,
        body: bytes | Iterator[bytes],
        attempt: Callable[["WrappedCall"], Received],
        cause_of: Callable[[Exception], str],
    ) -> Message:
        self._attempt, self._cause_of = attempt, cause_of
        try:
            return self.send(wrapping.engine, body)
        finally:
            self._failure = None

    def stream(self) -> Iterator[bytes]:
        """The body of an attempt, if it came as a stream."""
        return chain([self.held or b""], self._upload if self._has_more else ())

    def read(self) -> bytes:
        if self._has_ended or not self._is_handed_over:
            return super().read()
        if self.ahead:
            piece = self.ahead.popleft()
        else:
            piece = self._take()
            if self._is_watched or not isinstance(piece, bytes):
                self._show(piece)
        return piece if isinstance(piece, bytes) and piece else self._end(piece)

    def close(self) -> None:
        if not self._has_ended:
            self._handle.cancel()
        if self._close:
            self._release()

    def _act(self, message: Message) -> None:
        if message["kind"] == "send":
            if self._close:
                self._release()
            token = _attempt.set(lasts := [True])
            try:
                self._answered(self._attempt(self))
            except Exception as error:
                self._failed(error)
            finally:
                lasts.clear()
                _attempt.reset(token)
        elif message["kind"] == "read":
            self.ahead.append(self._take())
            self._tell(self.ahead[-1])
        else:
            self._note(message)

    def _take(self) -> bytes | Exception:
        last: bytes | Exception = b""
        try:
            for piece in self._pieces:
                if piece:
                    return bytes(piece)
        except Exception as error:
            last = error
        self._release()
        return last

    def _release(self) -> None:
        # Clearing `_close` breaks the reference cycle between the response and this call, so both are freed at once.
        close, self._close = self._close, None
        if close:
            close()


class AsyncWrappedCall(_Attempts, AsyncCall):
    async def run(
        self,
        wrapping: Wrapping,
        body: bytes | AsyncIterator[bytes],
        attempt: Callable[["AsyncWrappedCall"], Awaitable[Received]],
        cause_of: Callable[[Exception], str],
    ) -> Message:
        self._attempt, self._cause_of = attempt, cause_of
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
        if self._has_ended or not self._is_handed_over:
            return await super().read()
        if self.ahead:
            piece = self.ahead.popleft()
        else:
            piece = await self._take()
            if self._is_watched or not isinstance(piece, bytes):
                self._show(piece)
        return piece if isinstance(piece, bytes) and piece else self._end(piece)

    async def close(self) -> None:
        if not self._has_ended:
            self._handle.cancel()
        if self._close:
            await self._release()

    async def _act(self, message: Message) -> None:
        if message["kind"] == "send":
            if self._close:
                await self._release()
            token = _attempt.set(lasts := [True])
            try:
                self._answered(await self._attempt(self))
            except Exception as error:
                self._failed(error)
            finally:
                lasts.clear()
                _attempt.reset(token)
        elif message["kind"] == "read":
            self.ahead.append(await self._take())
            self._tell(self.ahead[-1])
        else:
            await super()._act(message)

    async def _take(self) -> bytes | Exception:
        last: bytes | Exception = b""
        try:
            async for piece in self._pieces:
                if piece:
                    return bytes(piece)
        except Exception as error:
            last = error
        await self._release()
        return last

    async def _release(self) -> None:
        close, self._close = self._close, None
        if close:
            await close()
