"""Wakes the tasks or greenlets of an event loop when their calls have news."""

import asyncio
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from . import _native

# gevent raises LoopExit if nothing could wake a greenlet. Waiting with a timeout prevents that.
_GEVENT_TIMER = 60


class Inbox:
    """One for each event loop. It refers to its loop only while a call waits, so the loop can be collected."""

    def __init__(self) -> None:
        self.native, descriptor = _native.Inbox.open()
        self._process = os.getpid()
        self._waiting: dict[int, Callable[[], object]] = {}
        # gevent patches socket.socket, but not SocketType.
        self._bell = socket.SocketType(fileno=descriptor)
        self._bell.settimeout(None)
        weakref.finalize(self, self._bell.close)

    def deliver(self) -> None:
        for call in self.native.take():
            if wake := self._waiting.get(call):
                wake()

    def _on_readable(self) -> None:
        self._bell.recv(64)
        self.deliver()


class TaskInbox(Inbox):
    new_event: Callable[[], Any]

    async def news_of(self, call: int) -> None:
        news = self.new_event()
        self._waiting[call] = news.set
        try:
            await news.wait()
        finally:
            del self._waiting[call]


class _AsyncioInbox(TaskInbox):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self.new_event = asyncio.Event
        try:
            loop.add_reader(self._bell, self._on_readable)
        except NotImplementedError:
            # Windows' default loop cannot watch a socket.
            threading.Thread(target=_listen, args=(self._bell, weakref.ref(loop)), daemon=True).start()


class _TrioInbox(TaskInbox):
    def __init__(self, trio: Any) -> None:
        super().__init__()
        self.new_event = trio.Event
        trio.lowlevel.spawn_system_task(self._listen, trio)

    async def _listen(self, trio: Any) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._bell)
            self._on_readable()


class GreenletInbox(Inbox):
    def __init__(self, hub: Any) -> None:
        super().__init__()
        self._watcher = hub.loop.io(self._bell.fileno(), 1, ref=False)
        self._watcher.start(self._on_readable)

    def wait_for(self, call: int) -> None:
        news = sys.modules["gevent.event"].Event()
        self._waiting[call] = news.set
        try:
            news.wait(_GEVENT_TIMER)
        finally:
            del self._waiting[call]

    def _on_readable(self) -> None:
        # A forked child inherits its parent's watcher, and must not consume the parent's wake-ups.
        if self._process == os.getpid():
            super()._on_readable()
        else:
            self._watcher.stop()


_of_loops: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, TaskInbox] = weakref.WeakKeyDictionary()


def task_inbox() -> TaskInbox:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return _trio_inbox(sys.modules["trio"])
    return _of_loops.get(loop) or _of_loops.setdefault(loop, _AsyncioInbox(loop))


@cache
def _trio_variable(trio: Any) -> Any:
    return trio.lowlevel.RunVar("redial_http", None)


def _trio_inbox(trio: Any) -> TaskInbox:
    variable = _trio_variable(trio)
    if variable.get() is None:
        variable.set(_TrioInbox(trio))
    inbox: TaskInbox = variable.get()
    return inbox


def greenlet_inbox() -> GreenletInbox | None:
    """Returns None unless gevent has patched the sockets."""
    monkey = sys.modules.get("gevent.monkey")
    if not (monkey and monkey.is_module_patched("socket")):
        return None
    hub = sys.modules["gevent"].get_hub()
    inbox: GreenletInbox | None = getattr(hub, "redial_inbox", None)
    if inbox is None or inbox._process != os.getpid():
        inbox = hub.redial_inbox = GreenletInbox(hub)
    return inbox


def _listen(bell: socket.SocketType, loop_ref: "weakref.ref[asyncio.AbstractEventLoop]") -> None:
    # Either error means that the loop is closed.
    with suppress(OSError, RuntimeError):
        while bell.recv(64) and (loop := loop_ref()):
            loop.call_soon_threadsafe(lambda: task_inbox().deliver())
            del loop
