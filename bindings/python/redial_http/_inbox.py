"""Wakes the tasks of an event loop when their calls have news."""

import asyncio
import socket
import threading
import weakref
from contextlib import suppress

from . import _native


class Inbox:
    """One for each event loop. It refers to its loop only while a task waits, so the loop can be collected."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.native, descriptor = _native.Inbox.open()
        self._waiting: dict[int, asyncio.Future[None]] = {}
        self._bell = bell = socket.socket(fileno=descriptor)
        bell.settimeout(None)
        weakref.finalize(self, bell.close)
        try:
            loop.add_reader(bell, self._on_readable)
        except NotImplementedError:
            # Windows' default loop cannot watch a socket.
            threading.Thread(target=_listen, args=(bell, weakref.ref(loop)), daemon=True).start()

    async def news_of(self, call: int) -> None:
        news = self._waiting[call] = asyncio.get_running_loop().create_future()
        try:
            await news
        finally:
            del self._waiting[call]

    def deliver(self) -> None:
        for call in self.native.take():
            if (news := self._waiting.get(call)) and not news.done():
                news.set_result(None)

    def _on_readable(self) -> None:
        self._bell.recv(64)
        self.deliver()


_inboxes: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Inbox] = weakref.WeakKeyDictionary()


def current_inbox() -> Inbox:
    loop = asyncio.get_running_loop()
    return _inboxes.get(loop) or _inboxes.setdefault(loop, Inbox(loop))


def _listen(bell: socket.socket, loop_ref: "weakref.ref[asyncio.AbstractEventLoop]") -> None:
    # Either error means that the loop is closed.
    with suppress(OSError, RuntimeError):
        while bell.recv(64) and (loop := loop_ref()):
            loop.call_soon_threadsafe(lambda: current_inbox().deliver())
            del loop
